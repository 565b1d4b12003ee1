# The lookup structures of a compiled file, used in place.
#
# Opening checks only their sizes. Every index read from one is bounded where it is used, so a file with
# a right checksum and wrong contents gives wrong ids at worst. Readable bytes follow every section.

from core.codes cimport ID_BITS, NO_ID, NO_RANK, RANK_BITS
from core.text cimport Text
from core.types cimport u8, u16, u32, u64
from simd.simd cimport PADDING, fold, key_of, load64
from simd.words cimport Key, PairTable, pair_hash, pair_spread

cdef enum:
    CHAR_BLOCKS = 0x110000 // 64
    # A word slot: tag, then WORD_PROVEN, then id.
    WORD_TAG_SHIFT = 22
    # Never a byte of UTF-8, so no text follows an edge with this label.
    NO_LABEL = 0xFF

cdef extern from *:
    """
    #define TM_MIX_A 0x9E3779B97F4A7C15ULL
    #define TM_MIX_B 0xD6E8FEB86659FD93ULL
    #define TM_HIGH_BITS 0x8080808080808080ULL
    """
    const u64 HIGH_BITS "TM_HIGH_BITS"
    const u64 MIX_A "TM_MIX_A"
    const u64 MIX_B "TM_MIX_B"


cdef struct CharTable:
    # A byte or a 32-bit value for each code point, in shared blocks of 64. The first 256 are in order.
    const u16* blocks
    const void* values
    size_t last_block


cdef inline size_t block_index(const CharTable* table, size_t block, u8 last_byte) noexcept nogil:
    """In UTF-8 the last byte is the place in a block, and the bytes before it are the block."""
    return min(<size_t>table.blocks[block], table.last_block) << 6 | last_byte & 63


cdef inline size_t char_index(const CharTable* table, u32 char) noexcept nogil:
    return block_index(table, char >> 6, <u8>char)


cdef inline u8 char_class(const CharTable* table, u32 char) noexcept nogil:
    return (<const u8*>table.values)[char_index(table, char)]


cdef inline u32 char_value(const CharTable* table, u32 char) noexcept nogil:
    return (<const u32*>table.values)[char_index(table, char)]


cdef struct Strings:
    const u32* offsets
    const u8* data
    size_t count
    size_t size


cdef inline Text string_at(const Strings* strings, size_t index) noexcept nogil:
    if index >= strings.count:
        return Text(strings.data, 0, NULL)
    cdef size_t end = min(<size_t>strings.offsets[index + 1], strings.size)
    cdef size_t start = min(<size_t>strings.offsets[index], end)
    return Text(strings.data + start, end - start, NULL)


cdef struct Node:
    # The child on a byte is at (link >> 8) ^ byte, if the low byte of that node's link is the byte.
    u32 link
    u32 value


cdef struct Trie:
    const Node* nodes
    size_t count


cdef inline const Node* child(const Trie* trie, const Node* node, u8 byte) noexcept nogil:
    cdef size_t index = node.link >> 8 ^ byte
    if index >= trie.count or <u8>trie.nodes[index].link != byte:
        return NULL
    return trie.nodes + index


cdef inline const Node* descend(const Trie* trie, Text key) noexcept nogil:
    cdef const Node* node = trie.nodes
    cdef size_t at = 0
    while node != NULL and at < key.size:
        node = child(trie, node, key.data[at])
        at += 1
    return node


cdef inline u32 trie_value(const Trie* trie, Text key) noexcept nogil:
    cdef const Node* node = descend(trie, key)
    return node.value if node != NULL else NO_ID


cdef inline size_t longest_prefix(const Trie* trie, const Node* node, Text text, u32* value) noexcept nogil:
    """The length of the longest key below `node` that starts the text, or 0."""
    cdef size_t at, length = 0
    cdef u32 found = NO_ID
    for at in range(text.size):
        node = child(trie, node, text.data[at])
        if node == NULL:
            break
        length = at + 1 if node.value != NO_ID else length
        found = node.value if node.value != NO_ID else found
    value[0] = found
    return length


cdef inline u64 hash_text(Text text) noexcept nogil:
    """The same on every CPU, since files store tables ordered by it."""
    cdef const u8* data = text.data
    cdef size_t left = text.size
    cdef u64 state = left
    while left > 16:
        state = fold(load64(data) ^ MIX_A, load64(data + 8) ^ MIX_B ^ state)
        data += 16
        left -= 16
    cdef Key last = key_of(data, left)
    return fold(last.low ^ MIX_A, last.high ^ MIX_B ^ state) * MIX_A


cdef inline bint same_bytes(const u8* a, const u8* b, size_t size) noexcept nogil:
    cdef u64 different = 0
    while size > 16:
        different |= load64(a) ^ load64(b) | load64(a + 8) ^ load64(b + 8)
        a += 16
        b += 16
        size -= 16
    cdef const u8* padding = PADDING + 16 - size
    different |= (load64(a) ^ load64(b)) & ~load64(padding)
    return different | (load64(a + 8) ^ load64(b + 8)) & ~load64(padding + 8) == 0


cdef inline bint is_short_ascii(Text text) noexcept nogil:
    if text.size > 16:
        return False
    cdef const u8* padding = PADDING + 16 - text.size
    return (load64(text.data) & ~load64(padding) | load64(text.data + 8) & ~load64(padding + 8)) & HIGH_BITS == 0


cdef inline size_t scale(u64 hash, size_t count) noexcept nogil:
    return (hash >> 32) * count >> 32


cdef struct WordTable:
    # Linear probing; an empty slot holds NO_ID.
    const u32* slots
    size_t count
    Strings words


cdef inline u32 word_tag(u64 hash) noexcept nogil:
    return <u32>hash >> WORD_TAG_SHIFT


cdef inline size_t likely_slot(const WordTable* table, u32 tag, size_t start) noexcept nogil:
    """The first slot from `start` on with the tag, or `table.count` if an empty one comes first."""
    cdef size_t at
    for at in range(start, table.count):
        if table.slots[at] == NO_ID:
            break
        if table.slots[at] >> WORD_TAG_SHIFT == tag:
            return at
    return table.count


cdef inline u32 confirm_slot(const WordTable* table, Text word, u32 tag, size_t at) noexcept nogil:
    """The word's entry, starting from a likely slot, or NO_ID."""
    cdef Text known
    while at < table.count:
        known = string_at(&table.words, table.slots[at] & NO_ID)
        if known.size == word.size and same_bytes(known.data, word.data, word.size):
            return table.slots[at]
        at = likely_slot(table, tag, at + 1)
    return NO_ID


cdef inline u32 find_word(const WordTable* table, Text word) noexcept nogil:
    cdef u64 hash = hash_text(word)
    return confirm_slot(table, word, word_tag(hash), likely_slot(table, word_tag(hash), scale(hash, table.count)))


cdef inline size_t pair_bucket(u32 left, u32 right, size_t count) noexcept nogil:
    """simd/words.h describes the table of pairs."""
    return <u64>pair_hash(left, right) * count >> 32


cdef inline size_t pair_slot(u32 left, u32 right, u32 bucket, size_t count) noexcept nogil:
    return <u64>pair_spread(left, right, bucket) * count >> 32


cdef inline u32 slot_left(u64 slot) noexcept nogil:
    return slot >> RANK_BITS + ID_BITS


cdef inline u32 slot_right(u64 slot) noexcept nogil:
    return slot >> RANK_BITS & NO_ID


cdef inline u32 pair_rank(const PairTable* table, u32 left, u32 right) noexcept nogil:
    cdef u32 bucket = table.buckets[pair_bucket(left, right, table.bucket_count)]
    cdef u64 slot = table.slots[pair_slot(left, right, bucket, table.count)]
    # Another pair's slot leaves high bits set, so the minimum is "no merge" without a branch.
    return min(slot ^ (<u64>left << ID_BITS | right) << RANK_BITS, <u64>NO_RANK)


cdef inline bint has_bit(const u64* bits, size_t index) noexcept nogil:
    return bits[index >> 6] >> (index & 63) & 1
