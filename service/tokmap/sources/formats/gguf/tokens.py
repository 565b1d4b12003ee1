"""A GGUF file's tokens, with the types and roles that llama.cpp gives them, which are not all the file's."""

import string
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from tokmap.errors import UnsupportedError
from tokmap.sources import vocabulary
from tokmap.sources.documents import show
from tokmap.sources.formats import sentencepiece
from tokmap.sources.formats.gguf.keys import Keys
from tokmap.sources.locate.gguf_header import damaged
from tokmap.spec import AddedToken


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


_ROLE_KEYS = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "sep": "seperator",
    "pad": "padding",
    "mask": "mask",
}
_DEFAULT_ROLES = {
    "gpt2": {"bos": 11, "eos": 11},
    "llama": {"bos": 1, "eos": 2, "unk": 0},
    "bert": {"bos": 101, "unk": 100, "sep": 102, "pad": 0, "mask": 103},
    "t5": {"eos": 1, "unk": 2, "pad": 0},
}
# These end a generation, and so are control tokens whatever their type.
_ENDINGS = """
    <|eot_id|> <|im_end|> <|end|> <|return|> <|call|> <|flush|> <|calls|> <end_of_turn> <|endoftext|> </s>
    <|eom_id|> <EOT> _<EOT> [EOT] [EOS] <|end_of_text|> <end_of_utterance> <eos> <turn|> <|tool_response>
    <\uff5cend▁of▁sentence\uff5c>
""".split()  # noqa: SIM905
# So is a token of one of these spellings, where none of the keys names one for its job.
_INFILLS = {
    "fim_pre prefix": "<|fim_prefix|> <fim-prefix> <fim_prefix> <\uff5cfim▁begin\uff5c> <PRE> ▁<PRE> "
    "<|code_prefix|> <|prefix|>",
    "fim_suf suffix": "<|fim_suffix|> <fim-suffix> <fim_suffix> <\uff5cfim▁hole\uff5c> <SUF> ▁<SUF> "
    "<|code_suffix|> <|suffix|>",
    "fim_mid middle": "<|fim_middle|> <fim-middle> <fim_middle> <\uff5cfim▁end\uff5c> <MID> ▁<MID> "
    "<|code_middle|> <|middle|>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|>",
}
_HARMONY = "<|channel|>", "<|message|>", "<|start|>", "<|constrain|>"


class Tokens:
    def __init__(self, keys: Keys, model: str) -> None:
        listed = keys.texts("tokens")
        if not listed:
            raise damaged("it lists no tokens")
        vocabulary.check_id(listed[-1], len(listed) - 1)
        self.model, self._keys = model, keys
        self.names = [name or f"[EMPTY_{id}]" for id, name in enumerate(listed)]
        self.ids = sentencepiece.numbered(self.names)
        self.kinds = self._column("token_type", "i", Kind.NORMAL).astype(np.int32)
        self.scores = self._column("scores", "fi", 0).astype(np.float32)
        self.is_special = np.isin(self.kinds, [Kind.CONTROL, Kind.UNKNOWN])
        self._correct_kinds()
        self.is_added = self.is_special | (self.kinds == Kind.USER_DEFINED)
        self.roles = self._roles()

    def added(self) -> list[AddedToken]:
        ids = np.flatnonzero(self.is_added).tolist()
        vocabulary.check_added_count(len(ids))
        names = [self.names[id] for id in ids]
        vocabulary.check_sizes(names)
        left, right = self._stripping(set(names))
        if (left or right) and (blank := [name for name in names if name != name.strip(string.whitespace)]):
            raise UnsupportedError(
                f"the added token {show(blank[0])} has whitespace at an end, "
                f"which {show(min(left | right))} strips"
            )
        return [
            AddedToken(name, id, bool(self.is_special[id]), lstrip=name in left, rstrip=name in right)
            for name, id in zip(names, ids, strict=True)
        ]

    def _column(self, name: str, layouts: str, default: int) -> NDArray[np.number]:
        values = self._keys.numbers(name, layouts)
        if values is None:
            return np.full(len(self.names), default)
        if len(values) < len(self.names) or np.isnan(values).any():
            raise damaged(f"tokenizer.ggml.{name} lacks a number for some of the {len(self.names):,} tokens")
        return values[: len(self.names)]

    def _named_id(self, name: str) -> int | None:
        id = self._keys.number(f"tokenizer.ggml.{name}_token_id")
        return id if id is not None and 0 <= id < len(self.names) else None

    def _roles(self) -> dict[str, str]:
        ids = dict(_DEFAULT_ROLES.get(self.model, {}))
        if self.model == "gpt2" and self._keys.text("tokenizer.ggml.pre") in ("glm4", "chatglm-bpe"):
            del ids["bos"]
        ids |= {role: id for role, key in _ROLE_KEYS.items() if (id := self._named_id(key)) is not None}
        return {role: self.names[id] for role, id in ids.items() if id < len(self.names)}

    def _correct_kinds(self) -> None:
        self.is_special[[self.ids[name] for name in _ENDINGS if name in self.ids]] = True
        for keys, spellings in _INFILLS.items():
            found = [self.ids[name] for name in spellings.split() if name in self.ids]
            if self.is_special[found].all() or any(self._named_id(key) is not None for key in keys.split()):
                continue
            if len(found) > 1:
                raise UnsupportedError(
                    f"llama.cpp makes either {self.names[found[0]]} or {self.names[found[1]]} "
                    f"a control token, as its hash table falls; set tokenizer.ggml.{keys.split()[0]}_token_id"
                )
            self.is_special[found] = True

        has = self.ids.keys()
        plain = dict.fromkeys(_HARMONY, Kind.USER_DEFINED)
        if has & {"<|call|>", "<|calls|>"} and has & {"<|return|>", "<|flush|>"}:
            plain["<|end|>"] = Kind.USER_DEFINED
        if "<|tool_response>" in has:
            plain["</s>"] = Kind.NORMAL
        for name in has & plain.keys():
            self.kinds[self.ids[name]], self.is_special[self.ids[name]] = plain[name], False

    def _stripping(self, added: set[str]) -> tuple[set[str], set[str]]:
        """The tokens that take the whitespace before them, and after. The model's name can decide it."""
        pre, architecture = self._keys.text("tokenizer.ggml.pre"), self._keys.text("general.architecture")
        name = self._keys.text("general.name").lower()
        if any(part in pre for part in ("jina-v2-de", "jina-v2-es", "jina-v2-code")) or any(
            part in architecture for part in ("nomic-bert-moe", "jina-bert-v3")
        ):
            return added & {"<mask>"}, set()
        if "phi-3" in name or "phi3" in name:
            return set(), added - {"<unk>", "<s>", "<|endoftext|>"}
        return added & {"[MASK]"} if "modern-bert" in name else set(), set()
