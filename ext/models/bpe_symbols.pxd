# The symbols that BPE starts a word from.

from core.codes cimport ID_BITS, NO_ID
from core.tables cimport NO_LABEL, CharTable, block_index, char_value, has_bit, is_short_ascii
from core.text cimport Text, char_at, char_end, part
from core.types cimport u8, u32, u64
from models.model cimport Model, Tokens, WholeChars, add_token, add_unknown, has_byte_tokens


cdef inline void add_byte_tokens(const Model* model, Text text, Tokens* symbols, size_t* at) noexcept nogil:
    cdef size_t index
    for index in range(text.size):
        add_token(symbols, model.byte_tokens[text.data[index]], at[0], at[0] + 1)
        at[0] += 1


cdef inline int any_symbols(const Model* model, Text word, Tokens* symbols) except -1 nogil:
    """An unknown waits until the next known character, so byte fallback can overtake it, as in the reference."""
    cdef size_t start = 0, end, at = 0, waiting = 0
    cdef Text char, prefix = model.prefix, suffix = model.suffix
    cdef u32 id, code
    while start < word.size:
        end = start + 1 if model.symbols_are_bytes else char_end(word, start)
        code = word.data[start] if model.symbols_are_bytes else char_at(word.data + start)
        char = part(word, start, end)
        prefix.size = model.prefix.size if start else 0
        suffix.size = model.suffix.size if end == word.size else 0
        id = char_value(&model.symbols[(start > 0) + 2 * (end == word.size)], code)
        start = end
        if id >= NO_ID and (
            has_byte_tokens(model, char) and has_byte_tokens(model, prefix) and has_byte_tokens(model, suffix)
        ):
            add_byte_tokens(model, prefix, symbols, &at)
            add_byte_tokens(model, char, symbols, &at)
            add_byte_tokens(model, suffix, symbols, &at)
            continue
        if waiting and (id < NO_ID or not model.fuses_unknowns):
            add_unknown(model, symbols, at, at + waiting)
            at, waiting = at + waiting, 0
        if id < NO_ID:
            add_token(symbols, id, at, at + char.size)
        if id < NO_ID or model.drops_unknowns:
            at += char.size
        else:
            waiting += char.size
    if waiting:
        add_unknown(model, symbols, at, at + waiting)
    return 0


cdef inline u32 whole_char(const WholeChars* chars, size_t block, u8 last, u8 previous, u8 following) noexcept nogil:
    """The token that a character's bytes would merge into between these neighbours, or NO_ID."""
    cdef u32 entry = (<const u32*>chars.tokens.values)[block_index(&chars.tokens, block, last)]
    cdef const u64* rivals = chars.rivals + 8 * min(<size_t>entry >> ID_BITS, chars.rival_count - 1)
    return (entry | -<u32>(has_bit(rivals, previous) | has_bit(rivals + 4, following))) & NO_ID


cdef inline size_t byte_symbols(const Model* model, Text word, u32* ids) noexcept nogil:
    """0 if a byte is unknown. The byte after the word can only make a character keep its bytes."""
    cdef const u32* of_byte = <const u32*>model.symbols[0].values
    cdef const u8* data = word.data
    cdef const u8* end = data + word.size
    cdef WholeChars chars = model.whole_chars
    cdef u32* next = ids
    cdef u32 id, apart
    cdef u8 lead, last, previous = NO_LABEL
    cdef size_t at
    if model.lacks_bytes:
        for at in range(word.size):
            if of_byte[data[at]] >= NO_ID:
                return 0
    if is_short_ascii(word):
        for at in range(16):
            ids[at] = of_byte[data[at]]
        return word.size
    while data < end:
        lead = data[0]
        if 0xE0 <= lead < 0xF0 and data + 3 <= end:
            last = data[2]
            id = whole_char(&chars, (lead & 15) << 6 | data[1] & 63, last, previous, data[3])
            apart = -<u32>(id == NO_ID)
            next[0], next[1], next[2] = id ^ (id ^ of_byte[lead]) & apart, of_byte[data[1]], of_byte[last]
            data, next = data + 3, next + 1 + (apart & 2)
        elif 0xC0 <= lead < 0xE0 and data + 2 <= end:
            last = data[1]
            id = whole_char(&chars, lead & 31, last, previous, data[2])
            apart = -<u32>(id == NO_ID)
            next[0], next[1] = id ^ (id ^ of_byte[lead]) & apart, of_byte[last]
            data, next = data + 2, next + 1 + (apart & 1)
        else:
            next[0], last = of_byte[lead], lead
            data, next = data + 1, next + 1
        previous = last
    return next - ids


cdef inline size_t char_symbols(const Model* model, Text word, u32* ids) noexcept nogil:
    """0 if a character needs more than its own token or its bytes'."""
    cdef size_t at = 0, count = 0, end
    cdef u32 id, seen = 0
    cdef CharTable symbols = model.symbols[0]
    while at < word.size:
        # Where the next character starts is guessed with the branch, and not waited for.
        if word.data[at] < 0x80:
            id, end = (<const u32*>symbols.values)[word.data[at]], at + 1
        elif word.data[at] >> 4 == 0xE:
            id, end = char_value(&symbols, char_at(word.data + at)), min(at + 3, word.size)
        else:
            id, end = char_value(&symbols, char_at(word.data + at)), char_end(word, at)
        if id < NO_ID:
            ids[count] = id
            count += 1
        elif model.byte_tokens == NULL:
            return 0
        else:
            for at in range(at, end):
                ids[count] = model.byte_tokens[word.data[at]]
                seen |= ids[count] + 1
                count += 1
        at = end
    return 0 if seen >> ID_BITS else count


cdef inline int first_symbols(const Model* model, Text word, Tokens* symbols) except -1 nogil:
    cdef size_t count = 0
    if symbols.extents == NULL and model.symbols_are_bytes:
        count = byte_symbols(model, word, symbols.ids + symbols.count)
    elif symbols.extents == NULL and model.prefix.size + model.suffix.size == 0:
        count = char_symbols(model, word, symbols.ids + symbols.count)
    symbols.count += count
    return 0 if count else any_symbols(model, word, symbols)
