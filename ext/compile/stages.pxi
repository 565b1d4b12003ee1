# Single stages run for the compiler, over a vocabulary. Uses the Loader, Scratch and arrays of binding/.

from binding.strings cimport chars_of, decode_utf8, to_utf8
from core.buffers cimport reserve
from core.tables cimport Strings, string_at
from core.text cimport Text
from core.types cimport u8, u32
from core.words cimport WordBuffers, Words
from decode.steps cimport Pieces, list_tokens, piece_at, run_steps
from encode.misses cimport MissBuffers
from models.bpe cimport merge_word
from models.bpe_symbols cimport first_symbols
from models.model cimport Model, Tokens, most_tokens
from models.word cimport encode_word
from normalize.rewrite cimport normalize
from normalize.step cimport Step
from split.chain cimport Chain, pass_whole
from split.matches cimport Pattern, find_matches
from split.step cimport Split

cimport core.codes as codes

from numpy import full

from tokmap.errors import InputError


def prove_words(file, dict sections, dict plan):
    """For each word of a model's table: does the model give just its id, and what was the last merge?"""
    cdef Loader loader = Loader(file, sections)
    cdef Scratch scratch = Scratch()
    cdef MissBuffers* buffers = &scratch.batch.buffers
    cdef Model* model = <Model*>loader.zeroed(sizeof(Model))
    read_model(loader, plan, model)
    cdef size_t id, count = model.words.words.count
    cdef Text word
    cdef Tokens tokens
    results = full(count, 0, "u1"), full(count, codes.NO_RANK, ID_TYPE)
    cdef u8[::1] proven = results[0]
    cdef u32[::1] last_ranks = results[1]
    for id in range(count):
        word = string_at(&model.words.words, id)
        tokens = Tokens(<u32*>reserve(&buffers.fresh, most_tokens(model, word.size) * sizeof(u32)), NULL, 0)
        try:
            if model.kind == codes.BPE:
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
    cdef Scratch scratch = Scratch(len(plans))
    cdef Step* steps = read_steps(loader, plans)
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
    cdef Scratch scratch = Scratch()
    cdef Strings tokens
    cdef Pieces pieces
    cdef size_t index
    loader.strings(names, &tokens)
    # An id past the end is an empty token. One before each takes the first place and keeps byte tokens apart.
    cdef u32[::1] ids = full(2 * tokens.count + 1, codes.NO_ID, ID_TYPE)
    for index in range(tokens.count):
        ids[2 * index + 1] = index
    list_tokens(&tokens, &ids[0], ids.shape[0], &scratch.decoding, &pieces)
    run_steps(read_steps(loader, plans), len(plans), False, &pieces, &scratch.decoding)
    return [piece_at(&pieces, index).data[:piece_at(&pieces, index).size] for index in range(1, pieces.count, 2)]


cdef struct Listing:
    const u8* text
    WordBuffers* buffers
    Words words


cdef int list_taken(void* taker, Text text, Words words) except -1 nogil:
    cdef Listing* listing = <Listing*>taker
    cdef size_t index, first = listing.words.count
    cdef u32 offset = text.data - listing.text
    cdef u32* starts = <u32*>reserve(&listing.buffers.starts, (first + words.count) * sizeof(u32))
    cdef u32* ends = <u32*>reserve(&listing.buffers.ends, (first + words.count) * sizeof(u32))
    for index in range(words.count):
        starts[first + index], ends[first + index] = words.starts[index] + offset, words.ends[index] + offset
    listing.words = Words(starts, ends, first + words.count)
    return 0


def split_words(file, dict sections, list plans, str text not None):
    """Splits alone, with no step that rewrites: the starts and the ends of the words, in bytes."""
    cdef Loader loader = Loader(file, sections)
    cdef Scratch scratch = Scratch(0, len(plans) + 1)
    cdef Text input
    to_utf8(chars_of(text), &scratch.encoding.input.data, &input)
    cdef Listing listing = Listing(input.data, &scratch.splits[len(plans)].words, Words(NULL, NULL, 0))
    cdef Split* steps = read_splits(loader, plans)
    cdef Chain chain = Chain(steps, len(plans), scratch.splits, input.data, list_taken, &listing, False, False)
    pass_whole(&chain, 0, input)
    return new_array(listing.words.starts, listing.words.count), new_array(listing.words.ends, listing.words.count)


def find_spans(file, dict sections, dict plan, str text not None):
    """A pattern alone: the start and the end of each match, in bytes."""
    cdef Loader loader = Loader(file, sections)
    cdef Scratch scratch = Scratch(1)
    cdef Pattern* pattern = <Pattern*>loader.zeroed(sizeof(Pattern))
    cdef Text input
    read_pattern(loader, plan, pattern)
    to_utf8(chars_of(text), &scratch.encoding.input.data, &input)
    cdef size_t count = find_matches(pattern, input, &scratch.steps.scan)
    return new_array(<u32*>scratch.steps.scan.matches.data, 2 * count)
