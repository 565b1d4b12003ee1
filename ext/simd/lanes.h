/* The primitives of BPE in lanes, written once. A tier includes this after it has defined TIER, a vector `vec` of
 * VECTOR lanes, and on it choose, least, any, scale, gather and gather_halves. */

#define NO_MERGE (TM_NO_RANK << 8)
#define EACH_VECTOR(lane) for (size_t lane = 0; lane < TM_LANES; lane += VECTOR)

typedef int32_t signed_vec __attribute__((vector_size(sizeof(vec))));

TIER static inline vec all(uint32_t value) { return (vec){0} + value; }

TIER static inline vec below(vec a, vec b) { return (vec)((signed_vec)a < (signed_vec)b); }

TIER static inline vec load_vec(const uint32_t *at) {
    vec value;
    memcpy(&value, at, sizeof value);
    return value;
}

TIER static inline void store_vec(uint32_t *at, vec value) { memcpy(at, &value, sizeof value); }

/* The first half of a lookup, which prefetches the slots. A pair that is not wanted or is ruled out gets the first. */
TIER static inline void find_slots(const tm_pairs *pairs, vec left, vec right, vec wanted, uint32_t *slots) {
    vec hash = TM_PAIR_HASH(left, right) & wanted;
    vec bucket = gather(pairs->buckets, scale(hash, (uint32_t)pairs->bucket_count));
    wanted &= -(bucket >> TM_PAIR_BIT(hash) & 1);
    store_vec(slots, scale(TM_PAIR_SPREAD(left, right, bucket), (uint32_t)pairs->count) & wanted);
    TM_READ_BACK(slots, VECTOR);
    for (size_t lane = 0; lane < VECTOR; lane++) __builtin_prefetch(pairs->slots + slots[lane]);
}

/* The second half, which turns the slots into ranks. */
TIER static inline vec read_ranks(const tm_pairs *pairs, vec left, vec right, vec wanted, uint32_t *slots) {
    vec low, high;
    gather_halves(pairs->slots, slots, &low, &high);
    low ^= right << 22;
    wanted &= (vec)(((high ^ (left << 11 | right >> 10)) | low >> 22) == 0);
    vec ranks = choose(wanted, low << 8, all(NO_MERGE));
    store_vec(slots, ranks);
    return ranks;
}

TIER static void rank_groups(const tm_pairs *table, tm_group **groups, size_t count) {
    const tm_pairs pairs = *table;
    for (int half = 0; half < 2; half++)
        for (size_t index = 0; index < count; index++) EACH_VECTOR(lane) {
            tm_group *group = groups[index];
            tm_row *row = group->rows, *last = row + group->width - 1;
            vec counts = load_vec(group->counts + lane), best = all(NO_MERGE);
            for (vec place = all(0); row < last; row++, place += 1) {
                vec left = load_vec(row->ids + lane), right = load_vec(row[1].ids + lane);
                vec wanted = below(place + 1, counts);
                if (half == 0) find_slots(&pairs, left, right, wanted, row->ranks + lane);
                else best = least(best, read_ranks(&pairs, left, right, wanted, row->ranks + lane) | place);
            }
            store_vec(last->ranks + lane, all(NO_MERGE));
            store_vec(group->best + lane, best);
        }
}

TIER static void plan_merges(const tm_pairs *table, tm_group **groups, size_t count) {
    static const uint32_t lane_numbers[TM_LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    const tm_pairs pairs = *table;
    for (size_t index = 0; index < count; index++) EACH_VECTOR(lane) {
        tm_group *group = groups[index];
        vec best = load_vec(group->best + lane), merges = below(best, all(NO_MERGE));
        vec place = best & 255, made = best >> 8;
        if (pairs.merge_count) {
            vec listed = below(made, all((uint32_t)pairs.merge_count));
            made = choose(listed, gather(pairs.merged, made & listed), made);
        }
        vec cell = place * (2 * TM_LANES) + load_vec(lane_numbers + lane);
        vec before = gather((uint32_t *)(group->rows - 1), cell), after = gather((uint32_t *)(group->rows + 2), cell);
        vec has_after = below(place + 2, load_vec(group->counts + lane));
        store_vec(group->before + lane, before), store_vec(group->made + lane, made), store_vec(group->after + lane, after);
        find_slots(&pairs, before, made, merges & below(all(0), place), group->slot_before + lane);
        find_slots(&pairs, made, after, merges & has_after, group->slot_after + lane);
    }
}

TIER static size_t make_merges(const tm_pairs *pairs, tm_group **groups, size_t count) {
    size_t kept = 0;
    for (size_t index = 0; index < count; index++) {
        tm_group *group = groups[kept] = groups[index];
        tm_row *rows = group->rows, *end = rows + --group->width;
        int goes_on = 0;
        EACH_VECTOR(lane) {
            vec best = load_vec(group->best + lane), merges = below(best, all(NO_MERGE));
            vec merged_at = choose(merges, best & 255, all(1000)), made = load_vec(group->made + lane);
            vec has_after = below(merged_at + 2, load_vec(group->counts + lane));
            vec rank_before = read_ranks(pairs, load_vec(group->before + lane), made, merges, group->slot_before + lane);
            vec rank_after = read_ranks(pairs, made, load_vec(group->after + lane), has_after, group->slot_after + lane);
            vec place = all(0), is_here = (vec)(merged_at == 0);
            vec id = load_vec(rows->ids + lane), rank = load_vec(rows->ranks + lane);
            best = all(NO_MERGE);
            for (tm_row *row = rows; row < end; row++) {
                vec next_id = load_vec(row[1].ids + lane), next_rank = load_vec(row[1].ranks + lane);
                vec moves = below(merged_at, place), is_next = (vec)(merged_at == place + 1);
                store_vec(row->ids + lane, choose(is_here, made, choose(moves, next_id, id)));
                rank = choose(is_next, rank_before, choose(is_here, rank_after, choose(moves, next_rank, rank)));
                store_vec(row->ranks + lane, rank);
                best = least(best, rank | place);
                id = next_id, rank = next_rank, is_here = is_next, place += 1;
            }
            store_vec(group->counts + lane, load_vec(group->counts + lane) + merges);
            store_vec(group->best + lane, best);
            goes_on |= any(below(best, all(NO_MERGE)));
        }
        kept += goes_on;
    }
    return kept;
}
