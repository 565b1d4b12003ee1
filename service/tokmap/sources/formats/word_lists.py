"""Bare vocabularies: BERT's vocab.txt, and GPT-2's vocab.json with its merges.txt."""

from dataclasses import dataclass
from typing import Any

from tokmap.sources import build, vocabulary
from tokmap.sources.documents import lines
from tokmap.spec import Spec

# What Rust's trim_end removes. Python's rstrip would also take U+001C to U+001F.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


@dataclass
class Merges:
    ids: dict[str, Any]
    merges: list[str]

    def spec(self) -> Spec:
        return Spec(build.bpe(), vocabulary.by_id(self.ids), vocabulary.merge_ids(self.merges, self.ids))


def word_list(data: bytes) -> dict[str, int]:
    """A token's id is its line's number; a token listed twice has the later one."""
    return {line.rstrip(_WHITE_SPACE): number for number, line in enumerate(lines(data))}


def merge_list(ids: dict[str, Any], merges: bytes) -> Merges:
    return Merges(ids, [merge for line in lines(merges) if (merge := line.strip(" \t"))])


def is_cased(ids: dict[str, int]) -> bool:
    """Whether words, as opposed to markers like [CLS] and <S>, hold capitals."""
    return any(token.isascii() and token.isalpha() and not token.islower() for token in ids)
