# What the compiler needs from the kernels: laying out tables, and running single stages over a vocabulary.

cdef Strings strings_of(const u32[::1] offsets, const u8[::1] data) except *:
    """`data` must end with SLACK spare bytes."""
    return Strings(&offsets[0], &data[0], offsets.shape[0] - 1, data.shape[0] - SLACK)


cdef enum:
    NODE_TAKEN = 1
    BASE_TAKEN = 2
    # Holes further back than this are given up, which keeps building linear.
    TRIE_SEARCH_SPAN = 4096


def build_trie(const u32[::1] offsets, const u8[::1] data, const u32[::1] values):
    """The nodes of a trie over keys that are sorted, distinct and free of 0xFF."""
    cdef Strings keys = strings_of(offsets, data)
    cdef size_t node, depth, first, last, at, count, index, base = 0, hole = 1, size = 256
    cdef u8 labels[256]
    cdef size_t bounds[257]
    cdef Node* nodes
    cdef u8* flags
    empty_block = <bytes>(NO_LABEL | <u64>NO_ID << 32).to_bytes(8, "little") * 256
    node_memory, flag_memory = bytearray(empty_block * 2), bytearray(512)
    # The root, and base 0, which leaves use because no node is a child of it.
    flag_memory[0] = NODE_TAKEN | BASE_TAKEN
    pending = [(0, 0, 0, keys.count)]
    while pending:
        node, depth, first, last = pending.pop()
        nodes, flags = <Node*><char*>node_memory, <u8*><char*>flag_memory
        if first < last and string_at(&keys, first).size == depth:
            nodes[node].value = values[first]
            first += 1
        count = 0
        for at in range(first, last):
            labels[count] = string_at(&keys, at).data[depth]
            if count == 0 or labels[count] != labels[count - 1]:
                bounds[count] = at
                count += 1
        bounds[count] = last
        if count == 0:
            continue

        while flags[hole] & NODE_TAKEN or hole + TRIE_SEARCH_SPAN < size:
            hole += 1
        # The block after the last used one is always there, and empty.
        for at in range(hole, size + 256):
            base = at ^ labels[0]
            index = 0
            while index < count and not flags[base ^ labels[index]] & NODE_TAKEN:
                index += 1
            if index == count and not flags[base] & BASE_TAKEN:
                break
        flags[base] |= BASE_TAKEN
        nodes[node].link |= base << 8
        for index in reversed(range(count)):
            flags[base ^ labels[index]] |= NODE_TAKEN
            nodes[base ^ labels[index]].link = labels[index]
            pending.append((base ^ labels[index], depth + 1, bounds[index], bounds[index + 1]))
        if base >= size:
            size += 256
            if size >> 24:
                raise OverflowError("a trie holds at most 2**24 nodes")
            node_memory += empty_block
            flag_memory += bytes(256)
    return bytes(node_memory[:size * sizeof(Node)])


def build_word_slots(const u32[::1] offsets, const u8[::1] data, const u32[::1] entries, size_t count):
    """About `count` slots for entries that are ids with their WORD_PROVEN bits; earlier ones are found sooner."""
    cdef Strings words = strings_of(offsets, data)
    cdef size_t index, at
    cdef u64 hash
    cdef u32[::1] slots
    while True:
        result = full(count, NO_ID, ID_TYPE)
        slots = result
        for index in range(<size_t>entries.shape[0]):
            hash = hash_text(string_at(&words, entries[index] & NO_ID))
            at = scale(hash, count)
            while at < count and slots[at] != NO_ID:
                at += 1
            if at == count:
                break
            slots[at] = entries[index] | word_tag(hash) << WORD_TAG_SHIFT
        else:
            return result
        # Probing does not wrap around, so try a size where the last run fits.
        count += 1 + count // 64


def pair_buckets(const u64[::1] keys, size_t buckets):
    return [pair_bucket(pair_hash(key), buckets) for key in keys]


def place_pairs(const u64[::1] entries, const u32[::1] order, u32[::1] buckets, u64[::1] slots):
    """Finds a pilot for each bucket in turn. `order` has each entry's bucket, equal ones together.

    `slots` must be all ones. Returns False if some bucket does not fit.
    """
    cdef size_t first = 0, last, placed, at, pilot, count = entries.shape[0]
    while first < count:
        last = first
        while last < count and order[last] == order[first]:
            last += 1
        for pilot in range(1 << 16):
            for placed in range(first, last):
                at = pair_slot(entries[placed] >> RANK_BITS, pilot << 16, slots.shape[0])
                if ~slots[at]:
                    break
                slots[at] = entries[placed]
            else:
                break
            for placed in range(first, placed):
                slots[pair_slot(entries[placed] >> RANK_BITS, pilot << 16, slots.shape[0])] = ~0ULL
        else:
            return False
        buckets[order[first]] = pilot << 16
        for placed in range(first, last):
            buckets[order[first]] |= 1 << pair_bit(pair_hash(entries[placed] >> RANK_BITS))
        first = last
    return True


def prove_words(file, dict sections, dict plan):
    """For each word of a model's table: does the model give just its id, and what was the last merge?"""
    cdef Loader loader = Loader(file, sections)
    cdef Scratch scratch = Scratch(0, False)
    cdef BatchBuffers* buffers = &scratch.batch.buffers
    cdef Model* model = <Model*>loader.zeroed(sizeof(Model))
    loader.model(plan, model)
    cdef size_t id, count = model.words.words.count
    cdef Text word
    cdef Tokens tokens
    results = full(count, 0, "u1"), full(count, NO_RANK, ID_TYPE)
    cdef u8[::1] proven = results[0]
    cdef u32[::1] last_ranks = results[1]
    for id in range(count):
        word = string_at(&model.words.words, id)
        tokens = Tokens(<u32*>reserve(&buffers.fresh, most_tokens(model, word.size) * sizeof(u32)), NULL, 0)
        try:
            if model.kind == BPE:
                first_symbols(model, word, &tokens)
                last_ranks[id] = merge_word(model, &tokens, 0, &buffers.model)
            elif word.size:
                encode_word(model, word, &buffers.model, &tokens)
        except InputError:
            continue
        proven[id] = tokens.count == 1 and tokens.ids[0] == id
    return results


def normalize_texts(file, dict sections, list plans, list texts):
    cdef Loader loader = Loader(file, sections)
    cdef Scratch scratch = Scratch(len(plans), False)
    cdef Step* steps = loader.steps(plans)
    cdef Text text
    results = []
    for original in texts:
        to_utf8(chars_of(original), &scratch.encoding.input.data, &text)
        normalize(steps, len(plans), &text, scratch.steps)
        results.append(decode_utf8(text, "strict"))
    return results


def decode_tokens(file, dict sections, list plans, names):
    """Each token after some decoder steps, as if it stood alone in the middle of a text."""
    cdef Loader loader = Loader(file, sections)
    cdef Scratch scratch = Scratch(0, False)
    cdef Strings tokens
    cdef Pieces pieces
    cdef size_t index
    loader.strings(names, &tokens)
    # An id past the end is an empty token. One before each takes the first place and keeps byte tokens apart.
    cdef u32[::1] ids = full(2 * tokens.count + 1, NO_ID, ID_TYPE)
    for index in range(tokens.count):
        ids[2 * index + 1] = index
    list_tokens(&tokens, &ids[0], ids.shape[0], &scratch.decoding, &pieces)
    run_steps(loader.steps(plans), len(plans), False, &pieces, &scratch.decoding)
    return [piece_at(&pieces, index).data[:piece_at(&pieces, index).size] for index in range(1, pieces.count, 2)]


def split_words(file, dict sections, dict plan, str text not None):
    """One grammar alone, for tests and benchmarks: the starts and the ends of the words, in bytes."""
    cdef Loader loader = Loader(file, sections)
    cdef Scratch scratch = Scratch(1, False)
    cdef Step* step = loader.steps([plan])
    cdef Words words = Words(NULL, NULL, 0)
    cdef Text input
    to_utf8(chars_of(text), &scratch.encoding.input.data, &input)
    if input.size and step.kind == SPLIT_GRAMMAR:
        find_words(&step.rules, input, &scratch.steps.words, &words)
    return new_array(words.starts, words.count), new_array(words.ends, words.count)
