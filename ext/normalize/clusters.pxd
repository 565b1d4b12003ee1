# SentencePiece's character map as the reference applies it: a grapheme cluster under six bytes is replaced
# whole by the rule for its shortest prefix, and any other text character by character.

from core.codes cimport FIRST, NO_ID
from core.scan cimport Scan, advance, start_scan
from core.tables cimport CharTable, Node, Trie, char_class, child, string_at
from core.text cimport Span, Text, char_at, char_before, char_end, move_text, part, source_of
from core.types cimport u8, u32
from core.writer cimport Writer, credit_first_char, finish, finish_edits, keep, put, rewriting, set_sources
from normalize.step cimport Step, StepBuffers

cdef enum:
    # The low bits of a class: its grapheme break property (UAX 29).
    BREAK_PROPERTY = 15
    CARRIAGE_RETURN = 1
    LINE_FEED = 2
    CONTROL = 3
    EXTEND = 4
    JOINER = 5
    SPACING_MARK = 6
    PREPENDED = 7
    JAMO_L = 8
    JAMO_V = 9
    JAMO_T = 10
    SYLLABLE_LV = 11
    SYLLABLE_LVT = 12
    PICTOGRAPH = 13
    CONSONANT = 14
    CONJUNCT_LINKER = 16
    CONJUNCT_EXTEND = 32
    WHOLE_CLUSTER_BELOW = 6


cdef inline u8 step_back(const CharTable* breaks, Text text, size_t* at) noexcept nogil:
    """The class of the character before `at`, which moves there. The start of the text is a control."""
    if at[0] == 0:
        return CONTROL
    at[0] = char_before(text, at[0])
    return char_class(breaks, char_at(text.data + at[0]))


cdef inline bint is_cluster_edge(const CharTable* breaks, Text text, size_t at) noexcept nogil:
    """Flags are left out: no pair of them fits in six bytes."""
    if at >= text.size:
        return True
    cdef u8 right = char_class(breaks, char_at(text.data + at)) & BREAK_PROPERTY
    cdef u8 earlier = step_back(breaks, text, &at)
    cdef u8 left = earlier & BREAK_PROPERTY, between = 0
    if CARRIAGE_RETURN <= left <= CONTROL or CARRIAGE_RETURN <= right <= CONTROL:
        return not (left == CARRIAGE_RETURN and right == LINE_FEED)
    if EXTEND <= right <= SPACING_MARK or left == PREPENDED:
        return False
    if left == JAMO_L:
        return right not in (JAMO_L, JAMO_V, SYLLABLE_LV, SYLLABLE_LVT)
    if left in (JAMO_V, SYLLABLE_LV):
        return right not in (JAMO_V, JAMO_T)
    if left in (JAMO_T, SYLLABLE_LVT):
        return right != JAMO_T
    if right == PICTOGRAPH and left == JOINER:
        earlier = step_back(breaks, text, &at)
        while earlier & BREAK_PROPERTY == EXTEND:
            earlier = step_back(breaks, text, &at)
        return earlier & BREAK_PROPERTY != PICTOGRAPH
    if right == CONSONANT:
        while earlier & (CONJUNCT_LINKER | CONJUNCT_EXTEND):
            between |= earlier
            earlier = step_back(breaks, text, &at)
        return not (between & CONJUNCT_LINKER and earlier & BREAK_PROPERTY == CONSONANT)
    return True


cdef inline Span short_cluster(const CharTable* breaks, Text text, size_t at) noexcept nogil:
    """The cluster around a character if it is under six bytes, else the character."""
    cdef size_t start = at, end = char_end(text, at)
    while end - start < WHOLE_CLUSTER_BELOW and not is_cluster_edge(breaks, text, start):
        start = char_before(text, start)
    while end - start < WHOLE_CLUSTER_BELOW and not is_cluster_edge(breaks, text, end):
        end = char_end(text, end)
    return Span(start, end) if end - start < WHOLE_CLUSTER_BELOW else Span(at, char_end(text, at))


cdef inline u32 shortest_rule(const Trie* rules, Text text) noexcept nogil:
    cdef const Node* node = rules.nodes
    cdef size_t at
    for at in range(text.size):
        node = child(rules, node, text.data[at])
        if node == NULL:
            break
        if node.value != NO_ID:
            return node.value
    return NO_ID


cdef inline bint put_aligned(Writer* writer, Text new, Text old) except -1 nogil:
    """Pairs off the characters; extra new ones share the last source. Returns whether there were any."""
    if not writer.tracks:
        put(writer, new, Span(0, 0))
        return False
    cdef size_t at = 0, old_at = 0
    cdef bint extra = False
    while at < new.size:
        extra = old_at == old.size
        put(writer, part(new, at, char_end(new, at)), source_of(old, old_at - extra))
        at = char_end(new, at)
        old_at = old_at if extra else char_end(old, old_at)
    return extra


cdef inline int map_clusters(const Step* step, Text* text, StepBuffers* buffers) except -1 nogil:
    cdef Text original = text[0], mapped = text[0], replacement, written
    cdef Writer writer = rewriting(original, &buffers.text)
    cdef Scan scan
    cdef Span cluster
    cdef size_t done = 0, grown_until = 0
    cdef u32 rule
    start_scan(&scan, &step.filter, original, &buffers.scan)
    move_text(&mapped, buffers.scan.mapped.data, &buffers.moved)
    while advance(&scan, done):
        # The scan put its mark in place of a character that may turn out to have no rule.
        buffers.scan.mapped.data[scan.at] = original.data[scan.at]
        cluster = short_cluster(&step.breaks, original, scan.at)
        rule = shortest_rule(&step.replaced, part(original, cluster.start, cluster.end))
        if rule == NO_ID:
            cluster = Span(scan.at, char_end(original, scan.at))
            rule = shortest_rule(&step.replaced, part(original, cluster.start, cluster.end))
            if rule == NO_ID:
                continue
        keep(&writer, mapped, done, cluster.start)
        done = cluster.end
        replacement = string_at(&step.replacements, rule)
        if put_aligned(&writer, replacement, part(original, cluster.start, cluster.end)):
            grown_until = writer.size
        elif replacement.size == 0 and grown_until and grown_until == writer.size:
            # The reference credits an extra character to a deletion that follows it.
            finish(&writer, &written)
            set_sources(&writer, char_before(written, written.size), source_of(original, cluster.start))
            grown_until = 0
    text[0] = mapped
    finish_edits(&writer, text, done)
    if step.place == FIRST and done and text.size and writer.tracks:
        # The reference forgets deletions at the very start, and a later step asks what comes first.
        credit_first_char(text[0], source_of(original, 0).start)
    return 0
