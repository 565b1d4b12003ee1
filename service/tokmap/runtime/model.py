"""A compiled model: the one type through which the server, the commands and `Tokenizer` use a .tok file."""

import operator
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import orjson

from tokmap import _kernels
from tokmap.errors import UnsupportedError
from tokmap.format import spec_sections
from tokmap.format.container import Image, TokFile
from tokmap.runtime import postprocess
from tokmap.runtime.stream import DecodeStream
from tokmap.spec import MAX_IDS, Ids, ModelInfo, Spec


class CompiledModel:
    """It trusts its arguments' types. `loading` opens one, and `encoding` pairs, cuts and pads its ids."""

    def __init__(self, file: TokFile, cache: bool, rebuilt: Image | None = None) -> None:
        """`rebuilt` takes the place of the file's own tables, where those are of another layout."""
        self.file, self.cache, self.is_rebuilt = file, cache, rebuilt is not None
        self._layouts: dict[tuple[bool, bool], list[postprocess.Part]] = {}
        with spec_sections.trusting(file, "tables"):
            image, sections = rebuilt or (file.image, file.sections)
            offset, size = sections["plan"]
            self.plan: dict[str, Any] = orjson.loads(image[offset : offset + size])
            self.kernels = _kernels.Engine(image, sections, self.plan, cache)
            # Whether the kernels can add the post-processor's ids themselves.
            self.has_plain_template: bool = self.plan["plain_template"]

    @cached_property
    def settings(self) -> spec_sections.Settings:
        return spec_sections.read_settings(self.file)

    @property
    def info(self) -> ModelInfo:
        return self.settings.info

    @property
    def vocab_size(self) -> int:
        return self.kernels.vocab_size

    @cached_property
    def role_to_id(self) -> Mapping[str, int]:
        ids = {role: self.token_to_id(token) for role, token in self.info.roles.items()}
        return MappingProxyType({role: id for role, id in ids.items() if id is not None})

    def read_spec(self) -> Spec:
        return spec_sections.read_spec(self.file)

    def token_to_id(self, token: str) -> int | None:
        if token in self._added_ids:
            return self._added_ids[token]
        return self.kernels.find_token(token.encode(errors="surrogatepass"))

    def id_to_token(self, id: int) -> str | None:
        return self.kernels.id_to_token(id) if 0 <= id < MAX_IDS else None

    def encode(self, text: str, add_special_tokens: bool = True, parse_special_tokens: bool = True) -> Ids:
        if self.has_plain_template:
            return self.kernels.encode(text, add_special_tokens, parse_special_tokens)
        ids = self.kernels.encode(text, False, parse_special_tokens)
        return postprocess.joined(self.layout(False, bool(add_special_tokens)), [ids])

    def encode_joined(self, parts: list[str], add_special_tokens: bool) -> Ids:
        """The ids of the parts as one text."""
        if len(parts) == 1 or add_special_tokens or not self.has_plain_template:
            return self.encode("".join(parts), add_special_tokens)
        return self.kernels.encode_joined(parts)

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        return self.kernels.decode(ids, skip_special_tokens)

    def decode_stream(self, skip_special_tokens: bool, state: str | None) -> DecodeStream:
        with spec_sections.trusting(self.file, "tables"):
            context_size = operator.index(self.plan["decoder"]["stream_context"])
        if context_size <= 0:
            raise UnsupportedError(
                "this tokenizer cannot stream: with its decoder, later ids may change earlier text"
            )
        return DecodeStream(self.kernels, context_size, skip_special_tokens, state)

    def layout(self, pair: bool, add_special_tokens: bool) -> list[postprocess.Part]:
        key = pair, add_special_tokens
        if key not in self._layouts:
            with spec_sections.trusting(self.file, "settings"):
                self._layouts[key] = postprocess.layout(self.settings.post_processors, *key)
        return self._layouts[key]

    @cached_property
    def reserved_lengths(self) -> list[int]:
        """The room that truncation leaves for special tokens, around one text and around a pair."""
        with spec_sections.trusting(self.file, "settings"):
            return [
                postprocess.reserved_length(self.settings.post_processors, pair) for pair in (False, True)
            ]

    def describe(self) -> dict[str, Any]:
        with spec_sections.trusting(self.file, "tables"):
            return {
                "model": self.plan["model"]["kind"],
                "vocab_size": self.vocab_size,
                "added_tokens": len(self.settings.added_tokens),
                "split": self.plan["split"],
                "uses_regex": self.kernels.uses_regex,
                "simd": _kernels.simd_in_use(),
                "format_version": self.file.format_version,
                "layout_version": self.file.layout_version,
                "bytes": len(self.file.image),
                "sections": {name: size for name, (_, size) in self.file.sections.items()},
            }

    @cached_property
    def _added_ids(self) -> dict[str, int]:
        return {token.content: token.id for token in self.settings.added_tokens}
