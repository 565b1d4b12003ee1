# The chain of pre-tokenizers. Each hands its words to the next as it finds them, so a long text is never split whole.

from core.tables cimport has_bit
from core.text cimport Text, char_before, part
from core.types cimport u8, u32, u64
from core.words cimport Words
from normalize.rewrite cimport rewrite
from split.codes cimport SPLIT_GRAMMAR, SPLIT_LENGTH, SPLIT_PATTERN, SPLIT_SCRIPTS
from split.grammars cimport find_words
from split.scalar cimport split_length, split_pattern, split_scripts
from split.step cimport Split, SplitBuffers

cdef enum:
    WINDOW_BYTES = 12288
    # A grammar's last words in a window may depend on what follows; no rule reaches back further.
    UNSETTLED_WORDS = 4


cdef struct Chain:
    const Split* steps
    size_t count
    SplitBuffers* buffers
    # Where the caller's text begins.
    const u8* input
    # Gets the last step's words, in order and none of them empty. It sets `stopped` once it wants no more.
    int (*take)(void* taker, Text text, Words words) except -1 nogil
    void* taker
    bint stopped


cdef inline int pass_on(Chain* chain, size_t stage, Text text, Words words) except -1 nogil:
    """Gives words to a pre-tokenizer or, after the last, to the taker."""
    cdef size_t index
    if stage == chain.count:
        return chain.take(chain.taker, text, words)
    for index in range(words.count):
        if chain.stopped:
            break
        pre_tokenize(chain, stage, part(text, words.starts[index], words.ends[index]))
    return 0


cdef inline int pass_whole(Chain* chain, size_t stage, Text text) except -1 nogil:
    cdef u32 start = 0, end = text.size
    return pass_on(chain, stage, text, Words(&start, &end, end > 0))


cdef inline void keep_cuts(const u64* cuts, const u8* text, Words* words) noexcept nogil:
    """Joins neighbours unless it is proven that no token spans the bytes where they meet."""
    cdef u32* starts = words.starts
    cdef size_t index, kept = 1
    cdef u32 start
    for index in range(1, words.count):
        start = starts[index]
        starts[kept] = start
        kept += has_bit(cuts, text[start - 1] << 8 | text[start])
    starts[kept] = starts[words.count]
    words.count = kept


cdef inline int split_grammar(Chain* chain, size_t stage, Text text) except -1 nogil:
    cdef const Split* step = chain.steps + stage
    cdef size_t reach = WINDOW_BYTES, size
    cdef Words words
    while not chain.stopped:
        size = char_before(text, reach) if text.size > reach + WINDOW_BYTES // 2 else text.size
        size = size or text.size
        find_words(&step.rules, part(text, 0, size), &chain.buffers[stage].words, &words)
        if step.cuts != NULL and words.count:
            keep_cuts(step.cuts, text.data, &words)
        if size == text.size:
            return pass_on(chain, stage + 1, text, words)
        if words.count <= UNSETTLED_WORDS:
            reach *= 2
            continue
        words.count -= UNSETTLED_WORDS
        pass_on(chain, stage + 1, text, words)
        text = part(text, words.starts[words.count], text.size)
        reach = WINDOW_BYTES
    return 0


cdef inline int pre_tokenize(Chain* chain, size_t stage, Text text) except -1 nogil:
    cdef const Split* step = chain.steps + stage
    cdef SplitBuffers* buffers = chain.buffers + stage
    cdef Words words = Words(NULL, NULL, 0)
    if step.kind == SPLIT_GRAMMAR:
        return split_grammar(chain, stage, text)
    if step.kind == SPLIT_PATTERN:
        split_pattern(step, text, buffers, &words)
    elif step.kind == SPLIT_LENGTH:
        split_length(step, text, &buffers.words, &words)
    elif step.kind == SPLIT_SCRIPTS:
        split_scripts(step, text, &buffers.words, &words)
    else:
        rewrite(&step.rewrite, &text, chain.input, &buffers.rewrite)
        return pass_whole(chain, stage + 1, text)
    return pass_on(chain, stage + 1, text, words)
