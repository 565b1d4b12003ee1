# Word starts from character classes, 64 bytes a step.
#
# Every byte carries its character's class, and each class bit becomes one mask per block. "The character
# before" is then a shift, and "to the end of the run" is an addition:
#
#     text     a b   c d .
#     letter   1 1 0 1 1 0
#     starts   1 0 1 0 0 1     letter & ~after(letter) & ~after(blank), and so on
#
# The few rules that count or look far ahead mark their places in `doubts`; a second pass settles those.

from libc.string cimport memset

from core.buffers cimport reserve
from core.tables cimport CharTable, block_index, char_class
from core.text cimport Text, char_at
from core.types cimport u8, u32, u64
from core.words cimport WordBuffers, Words
from simd.simd cimport lowest_bit, simd
from split.codes cimport CONTINUES, DEEPSEEK, DIGIT, GPT2, KIND_A, KIND_B, LETTER, O200K, RUNS, WHITE, Grammar


cdef struct Block:
    u64 letter
    u64 digit
    u64 white
    u64 other
    u64 a
    u64 b
    u64 han
    u64 continues


cdef struct RunBlock:
    # The same bits as the RUNS grammar reads them.
    u64 first_kind
    u64 second_kind
    u64 opens
    u64 closes
    u64 dropped
    u64 unused[2]
    u64 continues


cdef struct Rules:
    Grammar grammar
    CharTable classes
    # Digits to a word, 1 or 3; 0 takes the whole run.
    size_t digit_group
    # tiktoken's spelling keeps the whitespace that ends a text in one word.
    bint whole_last_space
    # RUNS: some characters belong to no word.
    bint drops


cdef struct Window:
    const u8* text
    size_t size
    size_t count
    u8* classes
    Block* blocks
    u64* starts
    u64* doubts


cdef inline u64 after(u64 mask, u64 previous) noexcept nogil:
    return mask << 1 | previous >> 63


cdef inline u64 before(u64 mask, u64 following, int distance) noexcept nogil:
    return mask >> distance | following << 64 - distance


cdef inline u64 onward(u64 seeds, u64 run, u64 previous) noexcept nogil:
    """The part of each run from its first seed on. `previous` is the last block's result."""
    seeds = (seeds | previous >> 63) & run
    return ((seeds + run) ^ run | seeds) & run


cdef inline u64 just_before(u64 mask, u64 following, const Block* block) noexcept nogil:
    """The first byte of each character that is followed by one of `mask`."""
    cdef u64 inner = block.continues, next_inner = block[1].continues
    mask &= ~inner
    following &= ~next_inner
    if inner | next_inner == 0:
        return before(mask, following, 1)
    cdef u64 found = before(mask, following, 4)
    cdef int distance
    for distance in range(3, 0, -1):
        found = before(mask, following, distance) | before(inner, next_inner, distance) & found
    return found & ~inner


cdef inline u64 solid(const Block* block) noexcept nogil:
    return block.letter | block.digit | block.other


cdef inline void set_start(Window* window, size_t at) noexcept nogil:
    if at < window.size:
        window.starts[at >> 6] |= 1ULL << (at & 63)


cdef inline void clear_start(Window* window, size_t at) noexcept nogil:
    window.starts[at >> 6] &= ~(1ULL << (at & 63))


cdef inline void classify(const CharTable* table, Window* window) noexcept nogil:
    cdef const u8* text = window.text
    cdef u8* classes = window.classes
    cdef size_t index, at
    cdef u64 leads
    cdef u8 kind
    cdef CharTable local = table[0]
    cdef const u8* values = <const u8*>table.values
    simd.translate(text, window.count, values, classes, window.doubts)
    for index in range(window.count):
        leads = window.doubts[index]
        while leads:
            at = index * 64 + lowest_bit(leads)
            leads &= leads - 1
            if text[at] < 0xE0:
                kind = values[block_index(&local, text[at] & 31, text[at + 1])]
            elif text[at] < 0xF0:
                kind = values[block_index(&local, (text[at] & 15) << 6 | text[at + 1] & 63, text[at + 2])]
                classes[at + 2] = kind | CONTINUES
            else:
                kind = char_class(&local, char_at(text + at))
                classes[at + 2] = classes[at + 3] = kind | CONTINUES
            classes[at] = kind
            classes[at + 1] = kind | CONTINUES
    memset(classes + window.size, 0, 128)
    simd.bit_planes(classes, window.count + 1, <u64*>window.blocks)


cdef inline void gpt2_starts(Window* window) noexcept nogil:
    cdef size_t index
    cdef const Block* block
    cdef const Block* last
    cdef u64 starts
    for index in range(window.count):
        block = window.blocks + index
        last = block - 1
        starts = block.letter & ~after(block.letter, last.letter)
        starts |= block.digit & ~after(block.digit, last.digit)
        starts |= block.other & ~after(block.other, last.other)
        starts &= ~after(block.white & block.b, last.white & last.b)
        starts |= block.white & ~after(block.white, last.white)
        starts |= block.white & just_before(solid(block), solid(block + 1), block)
        window.starts[index] = starts
        window.doubts[index] = starts & block.other & block.a


cdef struct Spacing:
    # What the whitespace rules carry from one block to the next.
    u64 white
    u64 indent


cdef inline u64 space_starts(
    const Block* block, u64 taken, u64 words, u64 next_words, Spacing* last, u64* doubts
) noexcept nogil:
    r"""\s*[\r\n]+|\s+(?!\S)|\s+ on the whitespace that punctuation has not `taken`."""
    cdef u64 white = block.white & ~taken, blank = block.white & ~block.a
    cdef u64 indent_starts = blank & after(white & block.a, last.white & (block - 1).a)
    cdef u64 indent = onward(indent_starts, blank, last.indent)
    cdef u64 starts = white & ~after(white, last.white) | indent_starts
    doubts[0] |= white & block.a & after(indent, last.indent)
    last[0] = Spacing(white, indent)
    return starts | blank & just_before(words, next_words, block)


cdef inline u64 digit_starts(const Block* block, size_t group, u64* doubts) noexcept nogil:
    if group == 1:
        return block.digit & ~block.continues
    cdef u64 digit = block.digit, following = block[1].digit
    cdef u64 starts = digit & ~after(digit, (block - 1).digit)
    if group:
        doubts[0] |= starts & before(digit, following, 1) & before(digit, following, 2) & before(digit, following, 3)
    return starts


cdef inline void prefixed_starts(const Rules* rules, Window* window, bint cased) noexcept nogil:
    """cl100k, and with the rules for case, marks and slashes, o200k and Tekken."""
    cdef size_t index
    cdef const Block* block
    cdef const Block* last
    cdef Spacing spacing = Spacing(0, 0)
    cdef u64 starts, doubts, lead, after_space, marks, trailing, guess, upper, lower, lone
    cdef u64 symbols = 0, swallowing = 0, tail = 0, letters = 0, prefixes = 0, lowered = 0
    cdef u64 last_symbols, last_swallowing, last_tail, last_letters, last_prefixes, last_lowered
    for index in range(window.count):
        block = window.blocks + index
        last = block - 1
        last_symbols, last_swallowing, last_tail = symbols, swallowing, tail
        last_letters, last_prefixes, last_lowered = letters, prefixes, lowered
        lead = ~block.continues
        after_space = after(block.white & block.b, last.white & last.b)

        # Punctuation takes the newlines and slashes after it, and swallows marks unless it is a word's
        # one-character prefix. Each rule feeds the other, but only left to right, so repeating settles both.
        marks = block.letter & block.other if cased else 0
        trailing = block.white & block.a | (block.other & block.b if cased else 0)
        swallowing = 0
        while True:
            guess = swallowing & marks
            tail = after(block.other & ~marks | guess, last_symbols | last_swallowing) & block.white
            tail = onward(tail, trailing, last_tail)
            symbols = block.other & ~marks & ~tail
            if not cased:
                break
            swallowing = symbols & lead & (after(symbols, last_symbols) | after_space)
            swallowing = onward(swallowing, symbols | marks, last_swallowing)
            if swallowing & marks == guess:
                break
        letters = block.letter & ~swallowing

        lone = symbols & lead & ~after(symbols | swallowing, last_symbols | last_swallowing) & ~after_space
        prefixes = lone | onward(lone << 1, block.continues, last_prefixes)
        starts = letters & ~after(letters, last_letters) & ~after(prefixes, last_prefixes)
        starts = starts & ~after(block.white & ~block.a, last.white & ~last.a) | lone

        if cased:
            upper = letters & block.a
            lower = letters & block.b
            lowered = onward(lower, letters & ~upper, last_lowered)
            starts |= upper & after(lowered, last_lowered)
            doubts = upper & after(letters & ~upper & ~lowered, last_letters & ~last.a & ~last_lowered)
            doubts |= symbols & block.a & after(letters, last_letters)
        else:
            doubts = lone & block.a
        starts |= digit_starts(block, rules.digit_group, &doubts)
        starts |= space_starts(block, tail, solid(block), solid(block + 1), &spacing, &doubts)
        window.starts[index] = starts
        window.doubts[index] = doubts


cdef inline u64 unclassed(const Block* block) noexcept nogil:
    return block.b & ~block.white


cdef inline u64 deepseek_words(const Block* block) noexcept nogil:
    """What whitespace can see after it: digits and Han were split off before."""
    return (block.letter | block.other | unclassed(block)) & ~block.han


cdef inline u64 han_edges(const Block* block) noexcept nogil:
    return block.han ^ after(block.han, (block - 1).han)


cdef inline void deepseek_starts(const Rules* rules, Window* window) noexcept nogil:
    """DeepSeek's three splits at once. No rule of the third looks across an edge of the first two."""
    cdef size_t index
    cdef const Block* block
    cdef const Block* last
    cdef Spacing spacing = Spacing(0, 0)
    cdef u64 starts, doubts, edges, joined, tail = 0, signs = 0, name = 0, last_signs, last_name
    for index in range(window.count):
        block = window.blocks + index
        last = block - 1
        last_signs, last_name = signs, name
        edges = han_edges(block)

        starts = block.other & ~after(block.other | block.white & block.b, last.other | last.white & last.b)
        starts |= block.other & edges
        # An ASCII symbol takes the ASCII letters after it, and no others.
        signs = starts & block.a
        name = onward(after(signs, last_signs), block.letter & block.a, last_name)
        joined = after(
            block.letter & ~name | block.white & ~block.a | unclassed(block),
            last.letter & ~last_name | last.white & ~last.a | unclassed(last),
        )
        starts |= block.letter & ~joined & ~name

        starts |= unclassed(block) & ~after(unclassed(block), unclassed(last))
        if unclassed(block):
            starts |= unclassed(block) & just_before(
                block.letter & ~edges, block[1].letter & ~han_edges(block + 1), block
            )
        tail = onward(after(block.other, last.other) & ~edges, block.white & block.a, tail)
        doubts = 0
        starts |= digit_starts(block, rules.digit_group, &doubts) | edges
        starts |= space_starts(block, tail, deepseek_words(block), deepseek_words(block + 1), &spacing, &doubts)
        window.starts[index] = starts
        window.doubts[index] = doubts


cdef inline void run_starts(Window* window) noexcept nogil:
    """Runs of a kind, and characters that open or close a word or are dropped. Ends go in `doubts`."""
    cdef size_t index
    cdef const RunBlock* block
    cdef const RunBlock* last
    cdef u64 starts, kept = 0, last_kept
    for index in range(window.count):
        block = <RunBlock*>window.blocks + index
        last = block - 1
        last_kept, kept = kept, ~block.dropped
        starts = block.opens | after(block.closes, last.closes)
        starts |= block.first_kind & ~after(block.first_kind, last.first_kind)
        starts |= block.second_kind & ~after(block.second_kind, last.second_kind)
        # Whatever the classes, a word starts after each gap, so that starts and ends pair up.
        starts = (starts & ~block.continues | ~after(kept, last_kept)) & kept
        window.starts[index] = starts
        window.doubts[index] = (starts | block.dropped) & after(kept, last_kept)


cdef inline size_t contraction_end(Window* window, size_t at, bint any_case) noexcept nogil:
    """Where the 's, 't, 're, 've, 'm, 'll or 'd at an apostrophe ends; 0 if there is none."""
    cdef u8 case = 0x20 if any_case else 0
    cdef u8 first = window.text[at + 1], second = window.text[at + 2]
    if any_case and first == 0xC5 and second == 0xBF:  # U+017F, the long s
        at += 3
    elif first | case in b"stmd":
        at += 2
    elif first | case in b"rv" and second | case == c"e" or first | case == c"l" and second | case == c"l":
        at += 3
    else:
        return 0
    return at if at <= window.size else 0


cdef inline void settle_capitals(Window* window, size_t at) noexcept nogil:
    """Capitals after a caseless letter stay with it only if other letters follow them."""
    cdef size_t end = at
    while window.classes[end] & ~CONTINUES == LETTER | KIND_A:
        end += 1
    if window.classes[end] & LETTER:
        clear_start(window, at)
    else:
        set_start(window, at)


cdef inline void attach_contraction(Window* window, size_t at, size_t end) noexcept nogil:
    """o200k: the contraction ends its word, so the lower-case run that the masks saw ends too."""
    for at in range(at, end):
        clear_start(window, at)
    set_start(window, end)
    at = end
    while window.classes[at] & (LETTER | KIND_A | KIND_B) == LETTER:
        at += 1
    if at > end and window.classes[at] & ~CONTINUES == LETTER | KIND_A:
        settle_capitals(window, at)


cdef inline void group_digits(Window* window, size_t at, size_t group) noexcept nogil:
    cdef size_t count = 0
    while window.classes[at] & DIGIT:
        if not window.classes[at] & CONTINUES:
            if count == group:
                set_start(window, at)
                count = 0
            count += 1
        at += 1


cdef inline void settle_doubts(const Rules* rules, Window* window) noexcept nogil:
    cdef size_t index, at, end, attached_until = 0
    cdef u64 doubts
    cdef u8 kind
    for index in range(window.count):
        doubts = window.doubts[index]
        while doubts:
            at = index * 64 + lowest_bit(doubts)
            doubts &= doubts - 1
            kind = window.classes[at]
            if kind & DIGIT:
                group_digits(window, at, rules.digit_group)
            elif kind & WHITE:
                # Another newline follows, so these blanks were no indent.
                while at > 0 and window.classes[at - 1] & (WHITE | KIND_A) == WHITE:
                    at -= 1
                clear_start(window, at)
            elif kind & LETTER:
                settle_capitals(window, at)
            else:
                end = contraction_end(window, at, rules.grammar != GPT2)
                if end and rules.grammar != O200K:
                    clear_start(window, at + 1)
                    set_start(window, end)
                elif end and at != attached_until:
                    attach_contraction(window, at, end)
                    attached_until = end


cdef inline void join_last_space(Window* window) noexcept nogil:
    cdef size_t at = window.size, later = 0
    while at > 0 and window.classes[at - 1] & WHITE:
        at -= 1
        if window.starts[at >> 6] >> (at & 63) & 1:
            if later:
                clear_start(window, later)
            later = at


cdef inline int find_words(const Rules* rules, Text text, WordBuffers* buffers, Words* words) except -1 nogil:
    """Splits a text that is not empty. Unless the rules drop characters, `ends` is `starts + 1`."""
    cdef size_t count = (text.size + 63) // 64
    cdef Window window
    window.text = text.data
    window.size = text.size
    window.count = count
    # An empty block on each side lets every rule look at its neighbours.
    window.blocks = <Block*>reserve(&buffers.masks, (count + 2) * (sizeof(Block) + 16 + 64)) + 1
    memset(window.blocks - 1, 0, sizeof(Block))
    window.starts = <u64*>(window.blocks + count + 1)
    window.doubts = window.starts + count + 1
    window.classes = <u8*>(window.doubts + count + 1)

    classify(&rules.classes, &window)
    if rules.grammar == RUNS:
        run_starts(&window)
    else:
        if rules.grammar == GPT2:
            gpt2_starts(&window)
        elif rules.grammar == DEEPSEEK:
            deepseek_starts(rules, &window)
        elif rules.grammar == O200K:
            prefixed_starts(rules, &window, True)
        else:
            prefixed_starts(rules, &window, False)
        settle_doubts(rules, &window)
        if rules.whole_last_space:
            join_last_space(&window)

    cdef u64 inside = ~0ULL >> (-text.size & 63)
    window.starts[count - 1] &= inside
    words.starts = <u32*>reserve(&buffers.starts, (text.size + 1) * sizeof(u32))
    words.count = simd.bit_positions(window.starts, count, words.starts)
    if rules.drops:
        window.doubts[count - 1] &= inside
        words.ends = <u32*>reserve(&buffers.ends, (text.size + 1) * sizeof(u32))
        count = simd.bit_positions(window.doubts, count, words.ends)
        words.ends[count] = text.size
    else:
        words.starts[words.count] = text.size
        words.ends = words.starts + 1
    return 0
