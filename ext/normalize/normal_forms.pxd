# NFD, NFKD, NFC and NFKC. A filter passes over the text; only runs that may change are taken apart.

from libc.stdlib cimport qsort

from core.buffers cimport Buffer, reserve
from core.codes cimport COMBINING, NO_ID, UNSTABLE
from core.scan cimport Scan, advance, start_scan
from core.tables cimport char_class, string_at, trie_value
from core.text cimport Text, char_at, char_before, char_end, part, source_of
from core.types cimport u8, u32
from core.writer cimport Writer, finish_edits, keep, put_char, rewriting
from normalize.step cimport Step, StepBuffers
from simd.simd cimport write_char

cdef enum:
    # Hangul syllables are leading consonant, vowel and optional trailing consonant, by arithmetic.
    SYLLABLES = 0xAC00
    LEADS = 0x1100
    VOWELS = 0x1161
    TRAILS = 0x11A7
    LEAD_COUNT = 19
    VOWEL_COUNT = 21
    TRAIL_COUNT = 28
    SYLLABLE_COUNT = 19 * 21 * 28


cdef struct Unit:
    u32 char
    u32 combining
    u32 order
    # How many characters of the input it uses up; 0 for the later parts of a decomposition. The reference
    # hands out offsets by these counts alone, even after reordering.
    u32 uses


cdef struct Units:
    Buffer* buffer
    size_t count


cdef inline int add_unit(Units* units, const Step* step, u32 char, u32 uses) except -1 nogil:
    cdef Unit* all = <Unit*>reserve(units.buffer, (units.count + 1) * sizeof(Unit))
    all[units.count] = Unit(char, char_class(&step.filter.classes, char) & COMBINING, units.count, uses)
    units.count += 1
    return 0


cdef inline int decompose(const Step* step, Text text, Units* units) except -1 nogil:
    cdef size_t at = 0, end, inner
    cdef u32 char, syllable, index
    cdef Text parts
    while at < text.size:
        end = char_end(text, at)
        char = char_at(text.data + at)
        syllable = char - SYLLABLES
        if syllable < SYLLABLE_COUNT:
            add_unit(units, step, LEADS + syllable // (VOWEL_COUNT * TRAIL_COUNT), 1)
            add_unit(units, step, VOWELS + syllable // TRAIL_COUNT % VOWEL_COUNT, 0)
            if syllable % TRAIL_COUNT:
                add_unit(units, step, TRAILS + syllable % TRAIL_COUNT, 0)
        else:
            index = trie_value(&step.replaced, part(text, at, end))
            parts = part(text, at, end) if index == NO_ID else string_at(&step.replacements, index)
            inner = 0
            while inner < parts.size:
                add_unit(units, step, char_at(parts.data + inner), inner == 0)
                inner = char_end(parts, inner)
        at = end
    return 0


cdef inline int compare_units(const void* first, const void* second) noexcept nogil:
    cdef const Unit* a = <const Unit*>first
    cdef const Unit* b = <const Unit*>second
    if a.combining != b.combining:
        return -1 if a.combining < b.combining else 1
    return (a.order > b.order) - (a.order < b.order)


cdef inline void reorder(Unit* units, size_t count) noexcept nogil:
    cdef size_t start = 0, end
    while start < count:
        end = start
        while end < count and units[end].combining:
            end += 1
        if end - start > 1:
            qsort(units + start, end - start, sizeof(Unit), compare_units)
        start = end + 1


cdef inline u32 composite(const Step* step, u32 first, u32 second) noexcept nogil:
    cdef u8 key[12]
    cdef u32 lead = first - LEADS, vowel = second - VOWELS, syllable = first - SYLLABLES
    if lead < LEAD_COUNT and vowel < VOWEL_COUNT:
        return SYLLABLES + (lead * VOWEL_COUNT + vowel) * TRAIL_COUNT
    if syllable < SYLLABLE_COUNT and syllable % TRAIL_COUNT == 0 and TRAILS < second < TRAILS + TRAIL_COUNT:
        return first + second - TRAILS
    cdef size_t size = write_char(key, first)
    size += write_char(key + size, second)
    return trie_value(&step.composites, Text(&key[0], size, NULL))


cdef inline size_t compose(const Step* step, Unit* units, size_t count) noexcept nogil:
    cdef Unit* starter = NULL
    cdef size_t index, kept = 0
    cdef u32 char
    for index in range(count):
        if starter != NULL and (
            starter == units + kept - 1 or units[kept - 1].combining < units[index].combining
        ):
            char = composite(step, starter.char, units[index].char)
            if char != NO_ID:
                starter.char = char
                starter.uses += units[index].uses
                continue
        units[kept] = units[index]
        if units[kept].combining == 0:
            starter = units + kept
        kept += 1
    return kept


cdef inline int write_normal_form(const Step* step, Text text, Buffer* scratch, Writer* writer) except -1 nogil:
    cdef Units units = Units(scratch, 0)
    decompose(step, text, &units)
    cdef Unit* all = <Unit*>scratch.data
    reorder(all, units.count)
    if step.composites.count:
        units.count = compose(step, all, units.count)
    cdef size_t index, at = 0, used = 0
    for index in range(units.count):
        if all[index].uses:
            used = min(at, text.size - 1)
        put_char(writer, all[index].char, source_of(text, used))
        while writer.tracks and all[index].uses and at < text.size:
            used = at
            at = char_end(text, at)
            all[index].uses -= 1
    return 0


cdef inline int normal_form(const Step* step, Text* text, StepBuffers* buffers) except -1 nogil:
    cdef Writer writer = rewriting(text[0], &buffers.text)
    cdef Scan scan
    cdef size_t done = 0, end = 0, start
    cdef u8 kind, last
    cdef bint changes
    start_scan(&scan, &step.filter, text[0], &buffers.scan)
    while advance(&scan, end):
        end, kind, last, changes = scan.at, scan.kind, 0, False
        while kind:
            changes |= kind >= UNSTABLE or kind < last
            last = kind
            end = char_end(text[0], end)
            kind = char_class(&scan.classes, char_at(text.data + end)) if end < text.size else 0
        if changes:
            start = scan.at
            if step.composites.count and start > done:
                start = char_before(text[0], start)
            keep(&writer, text[0], done, start)
            write_normal_form(step, part(text[0], start, end), &buffers.scan.matches, &writer)
            done = end
    return finish_edits(&writer, text, done)
