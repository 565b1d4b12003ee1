# ByteLevel's printable stand-in for each byte. Bytes that do not print take the characters from U+0100 on, in order.

from core.types cimport u8, u32


cdef inline u32 char_of_byte(u8 byte) noexcept nogil:
    if byte <= 0x20:
        return 0x100 + byte
    if 0x7F <= byte <= 0xA0:
        return 0x121 + byte - 0x7F
    return 0x143 if byte == 0xAD else byte


cdef inline int byte_of_char(u32 char) noexcept nogil:
    """-1 for a character that stands for no byte."""
    cdef u8 byte = char if char <= 0x120 else 0xAD if char == 0x143 else char - 0x121 + 0x7F
    return byte if char_of_byte(byte) == char else -1
