# Unigram for many short words at once, in flat loops that do not branch on the text.
#
#     text      ▁ a b . ▁ c .      the words side by side, each followed by a byte that no piece can go on with
#     walk      round n moves a walker from every character to the n-th level of the trie, and notes each piece it meets
#     pieces    ▁ab ▁a ▁ ? | ab a ? | b ? | ▁c ▁ ? | c ?       linked by start, each character last as unknown
#     paths     each piece is offered to the path at its end, as in unigram.pxd
#
# The unknown score is below every other, so it wins only where the character is no piece.

from libc.math cimport INFINITY

from core.buffers cimport copy_chunks, reserve
from core.tables cimport Node
from core.text cimport Text
from core.types cimport u8, u16, u32, u64
from models.model cimport Model, ModelBuffers
from models.unigram cimport Path, offer
from simd.simd cimport load64

cdef enum:
    LATTICE_WORD = 255
    LATTICE_BYTES = 1024
    AFTER_WORD = 0x80


cdef struct Piece:
    double score
    u32 id
    u16 start
    u16 size
    u32 following


cdef struct Lattice:
    u8 text[LATTICE_BYTES + LATTICE_WORD + 32]
    Path paths[LATTICE_BYTES + LATTICE_WORD]
    # By start, the first piece in its list.
    u32 firsts[LATTICE_BYTES]
    # A node's link, and below it the place of the next byte.
    u64 walkers[LATTICE_BYTES]
    size_t size


cdef inline bint add_to_lattice(Lattice* lattice, Text word) noexcept nogil:
    """False if it is full. The word's paths begin at the lattice's size before."""
    if lattice.size + word.size + 1 > LATTICE_BYTES:
        return False
    copy_chunks(lattice.text + lattice.size, word.data, word.size)
    lattice.text[lattice.size + word.size] = AFTER_WORD
    lattice.size += word.size + 1
    return True


cdef inline size_t start_walkers(const Model* model, Lattice* lattice, Piece* unknowns) noexcept nogil:
    """One for each character, which also gets its piece as an unknown."""
    cdef size_t at, size, count = 0
    cdef u64 root = <u64>model.pieces.nodes.link << 32
    cdef double score = model.unknown_score
    cdef u32 id = model.unknown
    for at in range(lattice.size):
        # By its first four bits; 0 for a byte that continues one.
        size = 0x4322000011111111ULL >> 4 * (lattice.text[at] >> 4) & 15
        unknowns[count] = Piece(score, id, at, size, 0)
        lattice.firsts[at], lattice.walkers[count] = count, root | at
        lattice.paths[at] = Path(-INFINITY, 1, id)
        count += size != 0
    return count


cdef inline Py_ssize_t walk(const Model* model, Lattice* lattice, size_t count, ModelBuffers* buffers) except -1 nogil:
    """Lists the pieces in `buffers.rows` as id << 32 | size << 16 | end, and counts them."""
    cdef const Node* nodes = model.pieces.nodes
    cdef u64* kept
    cdef u64* met
    cdef u64 walker, node, end, follows, size = 0, known = <u64>model.score_count << 32
    cdef size_t last_node = model.pieces.count - 1, total = 0
    cdef u8 byte
    while count and size < LATTICE_WORD << 16:
        met = <u64*>reserve(&buffers.rows, (total + count) * sizeof(u64)) + total
        size, kept = size + (1 << 16), lattice.walkers
        for walker in lattice.walkers[:count]:
            byte, end = lattice.text[<u16>walker], <u16>walker + 1
            node = load64(nodes + min(walker >> 40 ^ byte, last_node))
            follows = <u8>node == byte
            met[0], kept[0] = node >> 32 << 32 | size | end, node << 32 | end
            met, kept = met + (follows & (node < known)), kept + follows
        total, count = met - <u64*>buffers.rows.data, kept - &lattice.walkers[0]
    return total


cdef inline Py_ssize_t link_pieces(const Model* model, Lattice* lattice, ModelBuffers* buffers) except -1 nogil:
    """Leaves them in `buffers.merged` and counts them."""
    cdef size_t chars = start_walkers(model, lattice, <Piece*>reserve(&buffers.merged, lattice.size * sizeof(Piece)))
    cdef size_t index, count = chars + walk(model, lattice, chars, buffers)
    cdef Piece* pieces = <Piece*>reserve(&buffers.merged, count * sizeof(Piece))
    cdef const u64* met = <u64*>buffers.rows.data
    cdef const double* scores = model.scores
    cdef u16 start, size
    for index in range(chars, count):
        size = <u16>(met[0] >> 16)
        start = <u16>met[0] - size
        pieces[index] = Piece(scores[met[0] >> 32], met[0] >> 32, start, size, lattice.firsts[start])
        lattice.firsts[start] = index
        met += 1
    for index in range(1, chars):
        pieces[index - 1].following = lattice.firsts[pieces[index].start]
    return count


cdef inline void find_all_paths(Lattice* lattice, const Piece* pieces, size_t count) noexcept nogil:
    """Once the path at each word's start has the score 0."""
    cdef const Piece* piece = pieces + lattice.firsts[pieces.start] if count else NULL
    cdef Path* path
    for _ in range(count):
        path = lattice.paths + piece.start
        offer(path + piece.size, piece.score + path.score, piece.size, piece.id)
        piece = pieces + piece.following
