# Unigram for many short words at once, in flat loops that do not branch on the text.
#
#     text      ▁ a b . ▁ c .      the words side by side, each followed by a byte that no piece can go on with
#     start     each character is a piece or an unknown, and puts a walker on its node of the trie
#     walk      each round moves every walker one byte on, and notes the pieces that they meet
#     pieces    ▁ab ▁a ▁ | ab a | b | ▁c ▁ | c        linked by start
#     paths     each piece is offered to the path at its end, as in unigram.pxd

from libc.math cimport INFINITY

from core.buffers cimport copy_chunks, reserve
from core.tables cimport CharTable, Node, block_index, char_index
from core.text cimport Text, char_at
from core.types cimport u8, u16, u32, u64
from models.model cimport FirstStep, Model, ModelBuffers
from models.unigram cimport Path, offer
from simd.simd cimport load64, rarely

cdef enum:
    LATTICE_WORD = 255
    LATTICE_BYTES = 1024
    AFTER_WORD = 0x80


cdef struct Piece:
    double score
    u64 size_and_id
    # In bytes: the place of the path that it starts from, and of the next piece.
    u32 path
    u32 following


cdef struct Lattice:
    u8 text[LATTICE_BYTES + LATTICE_WORD + 32]
    Path paths[LATTICE_BYTES + LATTICE_WORD + 8]
    # By start, the place of the first piece in its list.
    u32 firsts[LATTICE_BYTES]
    # A node's link << 32 | where it started << 16 | the place of the next byte.
    u64 walkers[LATTICE_BYTES]
    size_t size
    size_t char_count
    size_t walker_count


cdef inline int empty_lattice(Lattice* lattice, ModelBuffers* buffers) except -1 nogil:
    lattice.size = lattice.char_count = lattice.walker_count = 0
    reserve(&buffers.merged, LATTICE_BYTES * sizeof(Piece))
    return 0


cdef inline bint add_to_lattice(const Model* model, Lattice* lattice, Text word, Piece* pieces) noexcept nogil:
    """False if it is full. The word's paths begin at the lattice's size before."""
    cdef size_t at = lattice.size, end = at + word.size, following, index, last_step = model.first_step_count - 1
    if end + 1 > LATTICE_BYTES:
        return False
    cdef CharTable chars = model.step_of_char
    cdef const FirstStep* steps = model.first_steps
    cdef const u8* char = word.data
    cdef u64* walker = &lattice.walkers[lattice.walker_count]
    cdef size_t place = lattice.char_count * sizeof(Piece)
    cdef FirstStep step
    cdef Piece* piece
    copy_chunks(lattice.text + at, word.data, word.size)
    lattice.text[end], lattice.paths[at].score = AFTER_WORD, 0
    while at < end:
        # Where the next character starts is guessed with the branch, and not waited for.
        if char[0] < 0x80:
            index, following = char[0], at + 1
        elif char[0] < 0xE0:
            index, following = block_index(&chars, char[0] & 31, char[1]), at + 2
        elif char[0] < 0xF0:
            index, following = block_index(&chars, (char[0] & 15) << 6 | char[1] & 63, char[2]), at + 3
        else:
            index, following = char_index(&chars, char_at(char)), at + 4
        if rarely(following > end):
            break
        step, piece = steps[min(<size_t>(<const u32*>chars.values)[index], last_step)], <Piece*>(<u8*>pieces + place)
        piece.score, piece.size_and_id, piece.path = step.score, following - at | <u64>step.id << 32, at * sizeof(Path)
        lattice.paths[following] = Path(-INFINITY, -INFINITY, following - at, 0)
        lattice.firsts[at], walker[0] = place, <u64>step.link << 32 | at << 16 | following
        walker, place, char, at = walker + (step.link != 0), place + sizeof(Piece), char + following - at, following
    if rarely(at < end):
        # Only damaged tables spell a word that ends inside a character.
        lattice.paths[end] = Path(0, -INFINITY, word.size, 0)
    lattice.size, lattice.char_count = end + 1, place // sizeof(Piece)
    lattice.walker_count = walker - &lattice.walkers[0]
    return True


cdef inline Py_ssize_t walk(const Model* model, Lattice* lattice, ModelBuffers* buffers) except -1 nogil:
    """Lists the longer pieces in `buffers.rows` as id << 32 | start << 16 | end, and counts them."""
    cdef const Node* nodes = model.pieces.nodes
    cdef u64* kept
    cdef u64* met
    cdef u64 walker, node, span, follows, known = <u64>model.score_count << 32
    cdef size_t last_node = model.pieces.count - 1, count = lattice.walker_count, total = 0, rounds = 0
    cdef u8 byte
    while count and rounds < LATTICE_WORD:
        met = <u64*>reserve(&buffers.rows, (total + count) * sizeof(u64)) + total
        rounds, kept = rounds + 1, lattice.walkers
        for walker in lattice.walkers[:count]:
            byte, span = lattice.text[<u16>walker], <u32>walker + 1
            node = load64(nodes + min(walker >> 40 ^ byte, last_node))
            follows = <u8>node == byte
            met[0], kept[0] = node >> 32 << 32 | span, node << 32 | span
            met, kept = met + (follows & (node < known)), kept + (follows & (<u32>node > 255))
        total, count = met - <u64*>buffers.rows.data, kept - &lattice.walkers[0]
    return total


cdef inline Py_ssize_t link_pieces(const Model* model, Lattice* lattice, ModelBuffers* buffers) except -1 nogil:
    """Leaves them in `buffers.merged` and counts them."""
    cdef size_t index, start, chars = lattice.char_count, count = chars + walk(model, lattice, buffers)
    cdef Piece* pieces = <Piece*>reserve(&buffers.merged, count * sizeof(Piece))
    cdef const double* scores = model.scores
    cdef u64 met
    for index in range(chars, count):
        met = (<u64*>buffers.rows.data)[index - chars]
        start = <u16>(met >> 16)
        pieces[index] = Piece(
            scores[met >> 32], met >> 32 << 32 | <u16>met - start, start * sizeof(Path), lattice.firsts[start]
        )
        lattice.firsts[start] = index * sizeof(Piece)
    for index in range(1, chars):
        pieces[index - 1].following = lattice.firsts[pieces[index].path // sizeof(Path)]
    return count


cdef inline void find_all_paths(Lattice* lattice, const Piece* pieces, size_t count) noexcept nogil:
    cdef size_t place = lattice.firsts[pieces.path // sizeof(Path)] if count else 0
    cdef const Piece* piece
    cdef Path* path
    for _ in range(count):
        piece = <Piece*>(<u8*>pieces + place)
        path, place = <Path*>(<u8*>lattice.paths + piece.path), piece.following
        offer(path + <u32>piece.size_and_id, piece.score + path.score, piece.size_and_id)
