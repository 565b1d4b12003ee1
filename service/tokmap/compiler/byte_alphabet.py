"""ByteLevel spells each byte as a printable character. Tables keyed by the bytes skip that step."""

from tokmap.spec import Spec

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = sorted(set(range(256)) - set(_PRINTABLE))
_BYTES = {byte: byte for byte in _PRINTABLE} | dict(enumerate(_OTHERS, 0x100))
# Latin-1 characters outside the alphabet are sent out of Latin-1, so that encoding fails on them too.
_TRANSLATION = dict.fromkeys(_OTHERS, 0xFFFD) | _BYTES


def to_bytes(token: str) -> bytes | None:
    """None if no text is spelled so."""
    try:
        return token.translate(_TRANSLATION).encode("latin-1")
    except UnicodeEncodeError:
        return None


def can_replace_characters(spec: Spec) -> bool:
    model = spec.model
    if model["type"] != "BPE" or model["continuing_subword_prefix"] or model["end_of_word_suffix"]:
        return False
    # Byte fallback would spell out the stand-in of a missing byte.
    return not model["byte_fallback"] or set(map(chr, _BYTES)) <= set(spec.vocab)
