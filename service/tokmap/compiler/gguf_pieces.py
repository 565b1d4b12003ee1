"""The bytes that llama.cpp writes for each token."""

from collections.abc import Iterable

from tokmap import _kernels
from tokmap.compiler.strings import Strings
from tokmap.spec import Step


def of(step: Step, tokens: list[str | None], added: Iterable[int]) -> Strings:
    """Added tokens stay as they are. The step lists the ids of `bytes`, and the `silent` ones."""
    names = [token or "" for token in tokens]
    if step["marker"]:
        pieces = [name.replace(step["marker"], " ").encode() for name in names]
    else:
        bytes_of = {ord(char): byte for byte, char in enumerate(_kernels.byte_alphabet())}
        spelled = frozenset(_kernels.byte_alphabet())
        pieces = [
            name.translate(bytes_of).encode("latin-1")
            if spelled.issuperset(name)
            else _flagged(name, bytes_of)
            for name in names
        ]
    for id in step["bytes"]:
        pieces[id] = bytes.fromhex(names[id][3:5])
    for id in step["silent"]:
        pieces[id] = b""
    for id in added:
        pieces[id] = names[id].encode()
    return Strings.of(pieces)


def _flagged(name: str, bytes_of: dict[int, int]) -> bytes:
    """llama.cpp writes a note for each character that stands for no byte."""
    return b"".join(
        bytes([bytes_of[ord(char)]])
        if ord(char) in bytes_of
        else f"[UNK_BYTE_0x{char.encode().hex()}{name}]".encode()
        for char in name
    )
