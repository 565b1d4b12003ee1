"""The split kernel without an interpreter, so that it can be built for another CPU and run in an emulator."""

from core.buffers cimport Buffer, reserve
from core.text cimport Span, Text
from core.types cimport u8, u16, u32
from core.words cimport Words
from simd.simd cimport simd, simd_tier
from split.automaton cimport Automaton
from split.behaviors cimport mark_by_behavior
from split.chain cimport Chain, count_followers, pass_whole
from split.grammars cimport Rules
from split.step cimport Split, SplitBuffers

from libc.stdio cimport fread, fwrite, stdin, stdout
cimport split.codes as codes

cdef enum:
    MOST_STEPS = 8


cdef u8* read_item(Buffer* buffer, u32* size) noexcept nogil:
    if fread(size, 4, 1, stdin) == 0:
        return NULL
    return buffer.data if fread(reserve(buffer, size[0]), 1, size[0], stdin) == size[0] else NULL


cdef void read_step(Split* step, Buffer* inputs) noexcept nogil:
    """The numbers that test_splits.py lists, a class table, and two transducers that only an automaton fills."""
    cdef u32 size
    cdef u32* numbers = <u32*>read_item(inputs, &size)
    cdef Rules* rules = &step.rules
    cdef Automaton* automaton = &step.pattern.automaton
    rules.grammar, rules.digit_group, rules.whole_last_space = <codes.Grammar>numbers[0], numbers[2], numbers[3]
    rules.taken_newlines, rules.han_apart, rules.drops = 0 if numbers[4] else ~0ULL, numbers[5], numbers[6]
    mark_by_behavior(automaton, <codes.Behavior>numbers[1], numbers[7])
    automaton.class_count, automaton.backward_states = numbers[8], numbers[9]
    step.kind = codes.SPLIT_AUTOMATON if automaton.class_count else codes.SPLIT_GRAMMAR
    rules.classes.table.blocks = <u16*>read_item(inputs + 1, &size)
    rules.classes.table.values = read_item(inputs + 2, &size)
    rules.classes.table.last_block = size // 64 - 1
    rules.classes.of_bytes = numbers[10]
    automaton.classes = rules.classes
    automaton.backward.cells = <u32*>read_item(inputs + 3, &size)
    automaton.backward.mask = size // 4 - 1
    automaton.forward.cells = <u32*>read_item(inputs + 4, &size)
    automaton.forward.mask = size // 4 - 1


cdef int write_words(void* taker, Text text, Words words) except -1 nogil:
    cdef size_t index, offset = text.data - (<Buffer*>taker).data
    cdef Span word
    for index in range(words.count):
        word = Span(offset + words.starts[index], offset + words.ends[index])
        fwrite(&word, sizeof(Span), 1, stdout)
    return 0


cdef Split steps[MOST_STEPS]
cdef SplitBuffers buffers[MOST_STEPS]
cdef Buffer inputs[5 * MOST_STEPS]
cdef Buffer text


cdef public void split_input() noexcept nogil:
    """Reads a count, as many steps, and texts, each item after its length. Writes each word's start and end."""
    global simd
    simd = simd_tier(0)
    cdef u32 size
    cdef size_t index, count = read_item(&text, &size)[0]
    for index in range(count):
        read_step(steps + index, inputs + 5 * index)
    count_followers(steps, count)
    cdef Chain chain = Chain(&steps[0], count, &buffers[0], NULL, write_words, &text, False, False)
    while read_item(&text, &size) != NULL:
        pass_whole(&chain, 0, Text(text.data, size, NULL))
