# The steps that turn one text into another. Each leaves its result in its own buffers.

from core.byte_alphabet cimport char_of_byte
from core.codes cimport (
    FIRST, MAP_CHARS, MAP_CLUSTERS, MAP_PREFIXES, NORMAL_FORM, PREPEND, REPLACE, REPLACE_CHAR, SPACE_AROUND_CHAR,
    SPELL_BYTES, STRIP, UNCOVERED_CHAR,
)
from core.scan cimport Scan, ScanBuffers, advance, skip_class, skip_class_back, start_scan
from core.tables cimport CharTable, string_at, trie_value
from core.text cimport Span, Text, char_end, move_text, part, source_of, starts_with
from core.types cimport u8
from core.writer cimport TextBuffer, Writer, extend, finish, finish_edits, keep, put, put_char, rewriting, set_sources
from normalize.clusters cimport map_clusters
from normalize.normal_forms cimport normal_form
from normalize.prefixes cimport map_prefixes
from normalize.step cimport Step, StepBuffers
from simd.simd cimport load64, store64
from split.matches cimport find_matches


cdef inline bint map_chars(const Step* step, Text* text, StepBuffers* buffers) except -1 nogil:
    """False if it leaves the text to the steps that it covers."""
    cdef Text original = text[0], mapped = text[0], char
    cdef Writer writer = rewriting(original, &buffers.text)
    cdef Scan scan
    cdef Span source
    cdef size_t done = 0
    cdef u8* out
    start_scan(&scan, &step.filter, original, &buffers.scan)
    move_text(&mapped, buffers.scan.mapped.data, &buffers.moved)
    while advance(&scan, done):
        keep(&writer, mapped, done, scan.at)
        done = char_end(original, scan.at)
        char = part(original, scan.at, done)
        source = source_of(original, scan.at)
        if scan.kind == SPACE_AROUND_CHAR:
            out = extend(&writer, char.size + 2)
            store64(out, load64(char.data) << 8 | c" ")
            out[char.size + 1] = c" "
            set_sources(&writer, writer.size - char.size - 2, source)
        elif scan.kind == UNCOVERED_CHAR:
            return False
        elif scan.kind == REPLACE_CHAR:
            put(&writer, string_at(&step.replacements, trie_value(&step.replaced, char)), source)
    text[0] = mapped
    finish_edits(&writer, text, done)
    return True


cdef inline Py_ssize_t replace_matches(const Step* step, Text text, ScanBuffers* scan, Writer* writer) except -1 nogil:
    """Writes the text up to the end of its last match, and returns that end."""
    cdef size_t index, done = 0
    cdef Span match, source
    for index in range(<size_t>find_matches(&step.pattern, text, scan)):
        match = (<Span*>scan.matches.data)[index]
        keep(writer, text, done, match.start)
        source = source_of(text, max(match.end, 1U) - 1)
        put(writer, step.content, source if match.end else Span(source.start, source.start))
        done = match.end
    return done


cdef inline Text strip(const Step* step, Text text) noexcept nogil:
    cdef const CharTable* white = &step.filter.classes
    cdef size_t start = skip_class(white, 1, text, 0) if step.left else 0
    return part(text, start, skip_class_back(white, 1, text, text.size, start) if step.right else text.size)


cdef inline int prepend(const Step* step, Text* text, const u8* input, TextBuffer* buffer) except -1 nogil:
    cdef size_t index
    if step.place == FIRST and not (source_of(text[0], 0).start == 0 if text.sources else text.data == input):
        return 0
    for index in range(step.unless.count):
        if starts_with(text[0], string_at(&step.unless, index)):
            return 0
    cdef Writer writer = rewriting(text[0], buffer)
    put(&writer, step.content, source_of(text[0], 0))
    return finish_edits(&writer, text, 0)


cdef inline int rewrite(const Step* step, Text* text, const u8* input, StepBuffers* buffers) except -1 nogil:
    """Applies a step to a text that is not empty. `input` is where the caller's text begins."""
    cdef Writer writer = rewriting(text[0], &buffers.text)
    cdef size_t at
    if step.kind == MAP_CHARS:
        map_chars(step, text, buffers)
    elif step.kind == MAP_CLUSTERS:
        map_clusters(step, text, buffers)
    elif step.kind == MAP_PREFIXES:
        map_prefixes(step, text, buffers)
    elif step.kind == NORMAL_FORM:
        normal_form(step, text, buffers)
    elif step.kind == REPLACE:
        finish_edits(&writer, text, replace_matches(step, text[0], &buffers.scan, &writer))
    elif step.kind == STRIP:
        text[0] = strip(step, text[0])
    elif step.kind == PREPEND:
        prepend(step, text, input, &buffers.text)
    elif step.kind == SPELL_BYTES:
        for at in range(text.size):
            put_char(&writer, char_of_byte(text.data[at]), source_of(text[0], at))
        finish(&writer, text)
    return 0


cdef inline int normalize(const Step* steps, size_t count, Text* text, StepBuffers* buffers) except -1 nogil:
    cdef size_t stage = 0
    while stage < count and text.size:
        if steps[stage].kind != MAP_CHARS:
            rewrite(steps + stage, text, NULL, buffers + stage)
        elif map_chars(steps + stage, text, buffers + stage):
            stage += steps[stage].covers
        stage += 1
    return 0
