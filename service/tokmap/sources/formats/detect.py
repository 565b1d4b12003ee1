"""Picks the file that defines a source's tokens, and tells its format from its content."""

import codecs
import re
from dataclasses import dataclass
from typing import Any

from tokmap.errors import SourceError
from tokmap.format.container import MAGIC
from tokmap.sources import documents
from tokmap.sources.formats import ranks
from tokmap.sources.locate import file_names, gguf_header
from tokmap.sources.locate.origin import Origin

_NOT_A_SOURCE = {
    rb"\A\s*\Z": "is empty",
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself; run `git lfs pull`",
    rb"(?i)\s*<(!doctype|html|head|body|\?xml)\b": "is an HTML page, not a tokenizer; fetch the raw file",
    re.escape(MAGIC): "is a compiled .tok file already",
    rb"PK\x03\x04|\x1f\x8b|\xfd7zXZ": "is a compressed archive; unpack it first",
    rb"\xff\xfe[^\0]\0[^\0]\0|\xfe\xff\0[^\0]\0[^\0]": "is UTF-16 text; save it as UTF-8",
}
# Small numbers in the second and third of its 64-bit integers.
_FLAT = re.compile(rb"(?s).{8}.{3}\0{5}.{3}\0{5}")
# A first piece, a short string inside it, then the tag of its score or type.
_SENTENCEPIECE = re.compile(rb"(?s)\n.{1,2}\n.{2,200}?[\x15\x18]")
# The line "{" may as well begin a word list, but not with a quote or a brace after it.
_JSON_OBJECT = re.compile(rb'\s*\{\s*("|\}|\Z)')


@dataclass
class Found:
    name: str
    data: bytes
    source_format: str
    # The parsed file, for the JSON formats.
    document: Any = None


def choose(origin: Origin, wanted: str | None) -> str:
    """The name of the file to read. `wanted` is the one that the tokenizer class looks for."""
    files = origin.vocabularies
    for name in (*file_names.PREFERRED, wanted, *file_names.CUSTOMARY):
        if name in files:
            return name
    names = [name for name in files if len(files) == 1 or not file_names.is_merges(name)]
    if len({files[name] for name in names}) > 1:
        raise SourceError(
            f"holds several tokenizers ({', '.join(map(documents.show, names))}); name one file"
        )
    if not names and (subfolders := origin.tokenizer_subfolders()):
        listed = ", ".join(map(documents.show, subfolders[:20]))
        raise SourceError(
            f"holds no tokenizer itself, but its subfolders do ({listed}); "
            f"name one, as in {origin.label.rstrip('/') + '/' + subfolders[0]!r}"
        )
    if not names:
        raise SourceError(
            "holds no tokenizer file: no tokenizer.json, SentencePiece model, rank file, tekken.json, "
            "vocab.txt or vocab.json"
        )
    return names[0]


def check_content(data: bytes) -> None:
    """Names what stands in for a file that was never really fetched."""
    for pattern, cause in _NOT_A_SOURCE.items():
        if re.match(pattern, data.removeprefix(codecs.BOM_UTF8)):
            raise SourceError(cause)


def identify(name: str, data: bytes) -> Found:
    check_content(data)
    if data.startswith(gguf_header.MAGIC):
        return Found(name, data, "gguf")
    if _FLAT.match(data):
        return Found(name, data, "flat")
    if _SENTENCEPIECE.match(data):
        return Found(name, data, "sentencepiece")
    head = data[:4096].removeprefix(codecs.BOM_UTF8)
    if _JSON_OBJECT.match(head):
        document = documents.strict_json(data)
        return Found(name, data, _json_format(name, document), document)
    first_line = re.split(rb"[\r\n]", head.lstrip())[0].decode("latin-1").strip()
    if ranks.LINE.fullmatch(first_line):
        return Found(name, data, "tiktoken")
    if first_line.startswith("#version") or file_names.is_merges(name):
        raise SourceError("is a list of merges; it needs its vocab.json beside it")
    if re.search(rb"(?m)^(\xef\xbb\xbf)?(\[UNK\]|<unk>)[ \t\r]*$", data) or (
        name == file_names.WORD_LIST and b"\0" not in head
    ):
        return Found(name, data, "vocab.txt")
    raise SourceError(
        f"is in no tokenizer format that tokmap knows; it starts with {documents.show(data[:40])}"
    )


def _json_format(name: str, document: dict[str, Any]) -> str:
    if isinstance(document.get("model"), dict):
        return "tokenizer.json"
    if isinstance(document.get("config"), dict) and isinstance(document.get("vocab"), list):
        return "tekken"
    if document and all(type(value) is int for value in document.values()):
        return "vocab.json"
    if isinstance(document.get("error"), str):
        raise SourceError(f"is a server's error reply, not a tokenizer: {documents.show(document['error'])}")
    if name == file_names.VOCAB:
        return "vocab.json"  # Its reader names the entry that is wrong.
    raise SourceError(
        "is JSON, but not a tokenizer.json (it has no model), tekken.json or vocab.json; "
        "for a config file, name its folder"
    )
