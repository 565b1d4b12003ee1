"""The Python API over the kernels."""

import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, Self

import orjson

from . import _kernels, postprocess, stored
from .batches import spread
from .encoding import Encoding, Ids, Passage
from .errors import FileError, InputError, UnsupportedError
from .spec import MAX_IDS, ModelInfo, Spec
from .stream import DecodeStream
from .tokfile import LAYOUT_VERSION, TokFile

Text = str | bytes
Side = Literal["left", "right"]

_MAX_PADDED_LENGTH = 1 << 24


class Tokenizer:
    """A compiled tokenizer, mapped from its file. Threads may share one, and it pickles as its path."""

    def __init__(self, file: TokFile, cache: bool) -> None:
        self._file, self._cache = file, cache
        self._layouts: dict[tuple[bool, bool], list[postprocess.Part]] = {}
        with stored.trusting(file, "tables"):
            image, sections = (
                (file.image, file.sections) if file.layout_version == LAYOUT_VERSION else _rebuild(file)
            )
            offset, size = sections["plan"]
            self._plan: dict[str, Any] = orjson.loads(image[offset : offset + size])
            self._engine = _kernels.Engine(image, sections, self._plan, cache)
            self._plain_template: bool = self._plan["plain_template"]

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, cache: bool = True) -> Self:
        """Maps a .tok file and checks its checksum. `cache=False` turns off the cache of words."""
        return cls(TokFile(os.fspath(Path(path).absolute())), cache)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._cache, self._file.checksum)

    def __repr__(self) -> str:
        return f"<Tokenizer {self.path}>"

    @property
    def path(self) -> str:
        return self._file.path

    @property
    def vocab_size(self) -> int:
        """One more than the highest id, added tokens included."""
        return self._engine.vocab_size

    @property
    def max_length(self) -> int | None:
        return self._info.max_length

    @cached_property
    def role_to_token(self) -> Mapping[str, str]:
        return MappingProxyType(self._info.roles)

    @cached_property
    def role_to_id(self) -> Mapping[str, int]:
        ids = {role: self.token_to_id(token) for role, token in self.role_to_token.items()}
        return MappingProxyType({role: id for role, id in ids.items() if id is not None})

    def token_to_id(self, token: str) -> int | None:
        if not isinstance(token, str):
            raise InputError(f"token must be a string, not {type(token).__name__}", "token")
        if token in self._added_ids:
            return self._added_ids[token]
        return self._engine.find_token(token.encode(errors="surrogatepass"))

    def id_to_token(self, id: int) -> str | None:
        return self._engine.id_to_token(id) if 0 <= _integer(id, "id") < MAX_IDS else None

    def encode(
        self,
        text: Text,
        add_special_tokens: bool = True,
        *,
        pair: Text | None = None,
        parse_special_tokens: bool = True,
        truncate: int | bool | None = None,
        truncate_side: Side = "right",
        pad: int | None = None,
    ) -> Ids:
        plain = pair is None and truncate is None and pad is None and truncate_side == "right"
        if plain and self._plain_template:
            if type(text) is not str:
                text = _string(text, "text")
            return self._engine.encode(text, add_special_tokens, parse_special_tokens)
        return self.encode_full(
            text,
            add_special_tokens,
            pair=pair,
            parse_special_tokens=parse_special_tokens,
            truncate=truncate,
            truncate_side=truncate_side,
            pad=pad,
        ).ids

    def encode_full(
        self,
        text: Text,
        add_special_tokens: bool = True,
        *,
        pair: Text | None = None,
        parse_special_tokens: bool = True,
        truncate: int | bool | None = None,
        truncate_side: Side = "right",
        pad: int | None = None,
    ) -> Encoding:
        if truncate_side not in ("left", "right"):
            raise InputError('truncate_side must be "left" or "right"', "truncate_side")
        limit = self._room_for_text(truncate, pair is not None, add_special_tokens)
        named = {"text": text} if pair is None else {"text": text, "pair": pair}
        texts = [_string(value, name) for name, value in named.items()]
        encoded = []
        for name, string in zip(named, texts, strict=True):
            try:
                encoded.append(self._engine.encode(string, False, parse_special_tokens))
            except InputError as error:
                raise InputError(str(error), name) from None
        lengths = [len(ids) for ids in encoded]
        kept = lengths if limit is None else postprocess.kept_lengths(lengths, limit)
        passages = [
            Passage(
                string,
                parse_special_tokens,
                ids,
                slice(count) if truncate_side == "right" else slice(len(ids) - count, None),
            )
            for string, ids, count in zip(texts, encoded, kept, strict=True)
        ]
        encoding = Encoding(self, passages, self._layout(pair is not None, bool(add_special_tokens)))
        return _pad([encoding], pad)[0]

    def encode_batch(
        self,
        texts: Iterable[Text],
        add_special_tokens: bool = True,
        *,
        pairs: Iterable[Text | None] | None = None,
        pad: int | bool | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> list[Ids]:
        """Takes `encode`'s other options too."""
        if pairs is not None or pad is not None:
            full = self.encode_full_batch(
                texts, add_special_tokens, pairs=pairs, pad=pad, threads=threads, **options
            )
            return [encoding.ids for encoding in full]
        strings = [_string(text, "texts") for text in _items(texts, "texts")]
        return spread(
            lambda at: self.encode(strings[at], add_special_tokens, **options), [*map(len, strings)], threads
        )

    def encode_full_batch(
        self,
        texts: Iterable[Text],
        add_special_tokens: bool = True,
        *,
        pairs: Iterable[Text | None] | None = None,
        pad: int | bool | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> list[Encoding]:
        """Takes `encode_full`'s other options too."""
        strings = [_string(text, "texts") for text in _items(texts, "texts")]
        seconds = [None] * len(strings) if pairs is None else _items(pairs, "pairs")
        if len(seconds) != len(strings):
            raise InputError(f"there are {len(seconds)} pairs for {len(strings)} texts", "pairs")
        encodings = spread(
            lambda at: self.encode_full(strings[at], add_special_tokens, pair=seconds[at], **options),
            [*map(len, strings)],
            threads,
        )
        return _pad(encodings, pad)

    def count(self, text: Text, add_special_tokens: bool = True) -> int:
        return len(self.encode(text, add_special_tokens))

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        return self._engine.decode(ids, skip_special_tokens)

    def decode_batch(self, batch: Iterable[Iterable[int]], skip_special_tokens: bool = True) -> list[str]:
        return [self._engine.decode(ids, skip_special_tokens) for ids in _items(batch, "ids")]

    def decode_stream(self, skip_special_tokens: bool = True, state: str | None = None) -> DecodeStream:
        with stored.trusting(self._file, "tables"):
            context_size = operator.index(self._plan["decoder"]["stream_context"])
        if context_size <= 0:
            raise UnsupportedError(
                "this tokenizer cannot stream: with its decoder, later ids may change earlier text"
            )
        return DecodeStream(self._engine, context_size, skip_special_tokens, state)

    def render_chat(self, messages: list[dict[str, Any]], **options: Any) -> str:
        """The prompt that vLLM would build. docs/chat.md lists the options."""
        from . import chat

        return chat.render(self._info, messages, **options)

    def encode_chat(self, messages: list[dict[str, Any]], **options: Any) -> Ids:
        return self.encode(self.render_chat(messages, **options), add_special_tokens=False)

    def _encode_joined(self, parts: list[str], add_special_tokens: bool) -> Ids:
        if len(parts) == 1 or add_special_tokens or not self._plain_template:
            return self.encode("".join(parts), add_special_tokens)
        return self._engine.encode_joined(parts)

    @cached_property
    def _settings(self) -> stored.Settings:
        return stored.read_settings(self._file)

    @cached_property
    def _added_ids(self) -> dict[str, int]:
        return {token.content: token.id for token in self._settings.added_tokens}

    @property
    def _info(self) -> ModelInfo:
        return self._settings.info

    @property
    def _uses_regex(self) -> bool:
        return self._engine.uses_regex

    def _spec(self) -> Spec:
        return stored.read_spec(self._file)

    def _cache_stats(self) -> tuple[int, int]:
        return self._engine.cache_stats()

    def _describe(self) -> dict[str, Any]:
        with stored.trusting(self._file, "tables"):
            return {
                "model": self._plan["model"]["kind"],
                "vocab_size": self.vocab_size,
                "added_tokens": len(self._settings.added_tokens),
                "split": self._plan["split"],
                "uses_regex": self._uses_regex,
                "simd": _kernels.simd_in_use(),
                "format_version": self._file.format_version,
                "layout_version": self._file.layout_version,
                "bytes": len(self._file.image),
                "sections": {name: size for name, (_, size) in self._file.sections.items()},
            }

    def _layout(self, pair: bool, add_special_tokens: bool) -> list[postprocess.Part]:
        key = pair, add_special_tokens
        if key not in self._layouts:
            with stored.trusting(self._file, "settings"):
                self._layouts[key] = postprocess.layout(self._settings.post_processors, *key)
        return self._layouts[key]

    @cached_property
    def _reserved_lengths(self) -> list[int]:
        with stored.trusting(self._file, "settings"):
            return [
                postprocess.reserved_length(self._settings.post_processors, pair) for pair in (False, True)
            ]

    def _room_for_text(self, truncate: int | bool | None, pair: bool, add_special_tokens: bool) -> int | None:
        if truncate is None or truncate is False:
            return None
        limit = self.max_length if truncate is True else _integer(truncate, "truncate")
        if limit is None:
            raise InputError("this tokenizer states no maximum length; give truncate a number", "truncate")
        reserved = self._reserved_lengths[pair] if add_special_tokens else 0
        if limit < reserved:
            reason = ", the number of special tokens that are added" if reserved else ""
            raise InputError(f"truncate must be at least {reserved}{reason}", "truncate")
        return limit - reserved


def _rebuild(file: TokFile) -> tuple[bytes, dict[str, tuple[int, int]]]:
    from . import compiler

    warnings.warn(
        f"{file.path} has tables of layout {file.layout_version}, not {LAYOUT_VERSION}, so they are rebuilt "
        "at every start; compile it again to open it at once",
        stacklevel=4,
    )
    return compiler.build(stored.read_spec(file))


def _reopen(path: str, cache: bool, checksum: int) -> Tokenizer:
    tokenizer = Tokenizer.open(path, cache=cache)
    if tokenizer._file.checksum != checksum:
        raise FileError(f"{path} has been replaced since this tokenizer was opened")
    return tokenizer


def _string(text: object, param: str) -> str:
    if isinstance(text, str):
        return str.__str__(text)
    if not isinstance(text, bytes):
        raise InputError(f"{param} must be text, not {type(text).__name__}", param)
    try:
        return text.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{param} is not UTF-8: {error.reason} at byte {error.start}", param) from None


def _items(values: object, param: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{param} must be a list, not {type(values).__name__}", param)
    return list(values)


def _integer(value: Any, param: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(f"{param} must be an integer, not {type(value).__name__}", param) from None


def _pad(encodings: list[Encoding], pad: int | bool | None) -> list[Encoding]:
    if pad is None or pad is False:
        return encodings
    length = max(map(len, encodings), default=0) if pad is True else _integer(pad, "pad")
    if pad is not True and not 0 <= length <= _MAX_PADDED_LENGTH:
        raise InputError(f"pad must be from 0 to {_MAX_PADDED_LENGTH}", "pad")
    return [encoding.padded(length) for encoding in encodings]
