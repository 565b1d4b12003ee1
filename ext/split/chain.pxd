# The chain of pre-tokenizers. Grammars and automata work through a text a window at a time, and those that follow
# one another share the window. Any other step takes the words before it one by one.

from core.buffers cimport reserve
from core.text cimport Text, char_before, part
from core.types cimport u8, u32, u64
from core.words cimport WordBuffers, Words
from normalize.rewrite cimport rewrite
from simd.simd cimport simd
from split.automaton cimport Automaton, Progress, cannot_match, cut_pieces, cut_start
from split.codes cimport (
    GPT2, RUNS, SPLIT_AUTOMATON, SPLIT_GRAMMAR, SPLIT_LENGTH, SPLIT_PATTERN, SPLIT_SCRIPTS, SPLIT_SLICES,
)
from split.cuts cimport Cuts, add_cuts, blocks_in, cut_before, end_cuts, list_words
from split.grammars cimport cut_by_grammar
from split.parts cimport cut_parts, is_proven
from split.scalar cimport split_length, split_pattern, split_scripts, split_slices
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
    bint wants_parts


cdef inline bint can_follow(const Split* step) noexcept nogil:
    """Whether a step can cut all the pieces of a window at once."""
    if step.kind == SPLIT_GRAMMAR:
        return step.cuts == NULL and step.rules.grammar in (RUNS, GPT2)
    return step.kind == SPLIT_AUTOMATON


cdef inline void count_followers(Split* steps, size_t count) noexcept nogil:
    cdef size_t index
    for index in range(count, 1, -1):
        if can_follow(steps + index - 1):
            steps[index - 2].followers = steps[index - 1].followers + 1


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
        kept += is_proven(cuts, text, start)
    starts[kept] = starts[words.count]
    words.count = kept


cdef inline Py_ssize_t cut_window(
    const Split* step, Text window, bint is_last, Progress* progress, WordBuffers* buffers, Cuts* cuts
) except -1 nogil:
    """Returns the end of the pieces that no later text can change. `progress` then counts from there."""
    cdef size_t end = window.size
    cdef Progress further = progress[0]
    if step.kind == SPLIT_AUTOMATON:
        cut_start(&step.pattern.automaton, window, is_last, &further, &buffers.masks, cuts)
        if not is_last:
            end = cut_before(cuts, further.done) if further.done > progress.done else 0
            if end:
                progress[0] = Progress(further.done - end, further.cell)
        return end
    cut_by_grammar(&step.rules, window, NULL, &buffers.masks, cuts)
    if not is_last:
        for _ in range(UNSETTLED_WORDS):
            end = cut_before(cuts, end)
        while end and step.cuts != NULL and not is_proven(step.cuts, window.data, end):
            end = cut_before(cuts, end)
    return end


cdef inline bint leaves_alone(const Split* step, Text text) noexcept nogil:
    cdef const Automaton* automaton = &step.pattern.automaton
    return step.kind == SPLIT_AUTOMATON and not automaton.drops and cannot_match(automaton, text)


cdef inline int cut_further(const Split* step, Text text, WordBuffers* buffers, Cuts* cuts) except -1 nogil:
    cdef Cuts more
    cdef u32* starts
    cdef size_t count
    if leaves_alone(step, text):
        return 0
    if step.kind == SPLIT_AUTOMATON:
        starts = <u32*>reserve(&buffers.starts, text.size * sizeof(u32))
        count = simd.bit_positions(cuts.starts, blocks_in(text.size), starts)
        cut_pieces(&step.pattern.automaton, text, starts, count, &buffers.masks, &more)
    else:
        cut_by_grammar(&step.rules, text, cuts.starts, &buffers.masks, &more)
    add_cuts(cuts, &more, text.size)
    return 0


cdef inline int split_windows(Chain* chain, size_t stage, Text text) except -1 nogil:
    cdef const Split* step = chain.steps + stage
    # Ending an automaton's window takes a few steps from each of its states.
    cdef size_t usual = WINDOW_BYTES + 16 * <size_t>step.pattern.automaton.backward_states
    cdef size_t reach = usual, size, follower
    cdef Progress progress = Progress(0, 0)
    cdef Cuts cuts
    cdef Words words
    while text.size and not chain.stopped:
        size = char_before(text, reach) if text.size > reach + WINDOW_BYTES // 2 else text.size
        size = size if size > reach - 8 else text.size
        size = cut_window(step, part(text, 0, size), size == text.size, &progress, &chain.buffers[stage].words, &cuts)
        if size == 0:
            reach *= 2
            continue
        end_cuts(&cuts, size)
        if chain.wants_parts and step.part_cuts != NULL:
            cut_parts(step.part_cuts, part(text, 0, size), &chain.buffers[stage].words, &cuts)
        for follower in range(1, step.followers + 1):
            cut_further(step + follower, part(text, 0, size), &chain.buffers[stage + 1].words, &cuts)
        list_words(&cuts, size, &chain.buffers[stage].words, &words)
        if step.cuts != NULL and not cuts.drops:
            keep_cuts(step.cuts, text.data, &words)
        pass_on(chain, stage + step.followers + 1, text, words)
        text = part(text, size, text.size)
        reach = progress.done + usual
    return 0


cdef inline int pre_tokenize(Chain* chain, size_t stage, Text text) except -1 nogil:
    cdef const Split* step = chain.steps + stage
    cdef SplitBuffers* buffers = chain.buffers + stage
    cdef Words words = Words(NULL, NULL, 0)
    if leaves_alone(step, text):
        return pass_whole(chain, stage + 1, text)
    if step.kind == SPLIT_GRAMMAR or step.kind == SPLIT_AUTOMATON:
        return split_windows(chain, stage, text)
    if step.kind == SPLIT_PATTERN:
        split_pattern(step, text, buffers, &words)
    elif step.kind == SPLIT_LENGTH:
        split_length(step, text, &buffers.words, &words)
    elif step.kind == SPLIT_SCRIPTS:
        split_scripts(step, text, &buffers.words, &words)
    elif step.kind == SPLIT_SLICES:
        split_slices(step, text, &buffers.words, &words)
    else:
        rewrite(&step.rewrite, &text, chain.input, &buffers.rewrite)
        return pass_whole(chain, stage + 1, text)
    return pass_on(chain, stage + 1, text, words)
