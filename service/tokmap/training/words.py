"""Counts a corpus's words as a tokenizer's own normalizers and split give them."""

import threading
from dataclasses import replace

import numpy as np
import orjson

from tokmap import _kernels, compiler
from tokmap._kernels import Documents, WordCounts
from tokmap.compiler.split import pre_tokenizers
from tokmap.compiler.tables import Plan
from tokmap.corpora.corpus import Corpus
from tokmap.sources import build
from tokmap.spec import AddedToken, Ids, Spec

# A thread with more words than this hands them over, so that many threads do not each hold most words.
_OWN_WORDS = 1 << 21


def open_kernels(spec: Spec) -> tuple[_kernels.Kernels, Plan]:
    image, sections = compiler.build(replace(spec, pipelines={}))
    offset, size = sections["plan"]
    plan = orjson.loads(image[offset : offset + size])
    return _kernels.Kernels(image, sections, plan), plan


def is_byte_level(spec: Spec) -> bool:
    return any(step["type"] == "ByteLevel" for step in (*spec.normalizers, *spec.pre_tokenizers))


def takes_bytes(spec: Spec) -> bool:
    return pre_tokenizers.arrange(spec).takes_bytes


class Splitter:
    """A tokenizer's steps before its model. Only `added_tokens` are taken out of the text."""

    def __init__(self, spec: Spec, added_tokens: list[AddedToken], within_words: bool) -> None:
        vocab: list[str | None] = [*_kernels.byte_alphabet()]
        # Otherwise the compiler would cut texts wherever this empty vocabulary has no token across.
        model = spec.model | ({"ignore_merges": True} if spec.model["type"] == "BPE" else {})
        bare = Spec(model, vocab, normalizers=spec.normalizers, pre_tokenizers=spec.pre_tokenizers)
        bare.added_tokens = [replace(token, id=id) for id, token in enumerate(added_tokens, len(vocab))]
        self._kernels, plan = open_kernels(bare)
        self.splits: bool = plan["split"] != "none"
        if within_words and not self.splits:
            spaces = f"\\x{{{ord(_space_of(spec)):x}}}+"
            step = build.isolate(spaces) | {"behavior": "MergedWithNext"}
            bare.pre_tokenizers = [*bare.pre_tokenizers, step]
            self._kernels, self.splits = open_kernels(bare)[0], True
        self.takes_bytes = takes_bytes(bare)

    def count(self, corpus: Corpus, threads: int) -> WordCounts:
        total, lock = WordCounts(self._kernels, self.takes_bytes), threading.Lock()
        by_thread: dict[int, WordCounts] = {}

        def add(documents: Documents) -> None:
            own = by_thread.setdefault(threading.get_ident(), WordCounts(self._kernels, self.takes_bytes))
            own.add(documents)
            if len(own) > _OWN_WORDS:
                with lock:
                    total.absorb(own)

        for _ in corpus.map(add, threads):
            pass
        for own in by_thread.values():
            total.absorb(own)
        return total


class Characters:
    """The characters of the counted words, each spelled with the affixes that its places give it."""

    def __init__(self, spec: Spec, words: WordCounts) -> None:
        counts = words.characters()
        self._shape, self._found = counts.shape, np.nonzero(counts)
        prefix = spec.model.get("continuing_subword_prefix") or ""
        suffix = spec.model.get("end_of_word_suffix") or ""
        spell = _kernels.byte_alphabet().__getitem__ if len(counts) == 256 else chr
        codes, forms = (axis.tolist() for axis in self._found)
        self.plain: list[str] = [*map(spell, codes)]
        self.tokens = [
            prefix * (form & 1) + plain + suffix * (form >> 1)
            for plain, form in zip(self.plain, forms, strict=True)
        ]
        self.counts: list[int] = counts[self._found].tolist()

    def table(self, ids: list[int]) -> Ids:
        """For WordCounts.spell, from an id for each of `tokens`."""
        table = np.zeros(self._shape, np.uint32)
        table[self._found] = ids
        return table


def _space_of(spec: Spec) -> str:
    """The character that a space has become when the model gets it."""
    space = " "
    for step in *spec.normalizers, *spec.pre_tokenizers:
        if step["type"] == "Replace" and step["pattern"] == {"String": space} and len(step["content"]) == 1:
            space = step["content"]
        elif step["type"] == "Metaspace" and space == " ":
            space = step["replacement"]
        elif step["type"] == "ByteLevel":
            space = _kernels.byte_alphabet()[space.encode()[0]]
    return space
