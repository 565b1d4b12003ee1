# Laying out the tables that core/tables.pxd reads. Uses results/arrays.pxi.

from core.tables cimport (
    NO_LABEL, WORD_TAG_SHIFT, Node, Strings, hash_text, pair_bucket, pair_slot, scale, slot_left, slot_right, string_at,
    word_tag,
)
from core.types cimport u8, u32, u64
from simd.words cimport pair_bit, pair_hash

cimport core.codes as codes

from numpy import full


cdef Strings strings_of(const u32[::1] offsets, const u8[::1] data) except *:
    """`data` must end with SLACK spare bytes."""
    return Strings(&offsets[0], &data[0], offsets.shape[0] - 1, data.shape[0] - codes.SLACK)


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
    empty_block = <bytes>(NO_LABEL | <u64>codes.NO_ID << 32).to_bytes(8, "little") * 256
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
        result = full(count, codes.NO_ID, ID_TYPE)
        slots = result
        for index in range(<size_t>entries.shape[0]):
            hash = hash_text(string_at(&words, entries[index] & codes.NO_ID))
            at = scale(hash, count)
            while at < count and slots[at] != codes.NO_ID:
                at += 1
            if at == count:
                break
            slots[at] = entries[index] | word_tag(hash) << WORD_TAG_SHIFT
        else:
            return result
        # Probing does not wrap around, so try a size where the last run fits.
        count += 1 + count // 64


def pair_buckets(const u64[::1] keys, size_t buckets):
    result = full(keys.shape[0], 0, ID_TYPE)
    cdef u32[::1] homes = result
    cdef Py_ssize_t index
    for index in range(keys.shape[0]):
        homes[index] = pair_bucket(keys[index] >> codes.ID_BITS, keys[index] & codes.NO_ID, buckets)
    return result


cdef inline size_t piloted_slot(u64 entry, size_t pilot, size_t count) noexcept:
    return pair_slot(slot_left(entry), slot_right(entry), pilot << 16, count)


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
                at = piloted_slot(entries[placed], pilot, slots.shape[0])
                if ~slots[at]:
                    break
                slots[at] = entries[placed]
            else:
                break
            for placed in range(first, placed):
                slots[piloted_slot(entries[placed], pilot, slots.shape[0])] = ~0ULL
        else:
            return False
        buckets[order[first]] = pilot << 16
        for placed in range(first, last):
            buckets[order[first]] |= 1 << pair_bit(pair_hash(slot_left(entries[placed]), slot_right(entries[placed])))
        first = last
    return True
