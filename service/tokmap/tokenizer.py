"""The public Tokenizer, a thin layer over a compiled model."""

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

from tokmap import loading
from tokmap.errors import InputError
from tokmap.lazy import cached_property
from tokmap.runtime import encode
from tokmap.runtime.arguments import Text, each_row, integer, items, string
from tokmap.runtime.decoding.stream import DecodeStream
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.jobs import arrays
from tokmap.runtime.jobs.chunks import Chunk, Chunking, TextFormat
from tokmap.runtime.lengths import Side
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids

if TYPE_CHECKING:
    from tokmap.runtime.chats.from_python import Chats
    from tokmap.runtime.jobs.authors import ChatEncoding

IdsOf = Literal["file", "engine"] | None


class Tokenizer:
    """A compiled tokenizer, mapped from its file. Threads may share one, and its pickle opens anywhere."""

    def __init__(self, model: CompiledModel, ids_of: IdsOf = None) -> None:
        self._model, self._ids_of = model.pipeline(ids_of), ids_of

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, cache: bool = True, ids_of: IdsOf = None) -> Self:
        """Maps a .tok file and checks its checksum. `cache=False` turns off the cache of words.

        Text gets the ids of the tokenizer's file and chats the engine's, unless `ids_of` names one for both.
        """
        return cls(loading.open_compiled(path, cache=cache), ids_of)

    def __reduce__(self) -> tuple[Any, ...]:
        from tokmap.pickling import Parcel

        return Tokenizer, (Parcel(self._model), self._ids_of)

    def __repr__(self) -> str:
        return f"<Tokenizer {self.path}>"

    @property
    def path(self) -> str:
        return self._model.file.path

    @property
    def vocab_size(self) -> int:
        """One more than the highest id, added tokens included."""
        return self._model.vocab_size

    @property
    def max_length(self) -> int | None:
        return self._model.info.max_length

    @property
    def role_to_token(self) -> Mapping[str, str]:
        return MappingProxyType(self._model.info.roles)

    @property
    def role_to_id(self) -> Mapping[str, int]:
        return self._model.role_to_id

    def token_to_id(self, token: str) -> int | None:
        if not isinstance(token, str):
            raise InputError(f"token must be a string, not {type(token).__name__}", "token")
        return self._model.token_to_id(token)

    def id_to_token(self, id: int) -> str | None:
        return self._model.id_to_token(integer(id, "id"))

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
        **options: Any,
    ) -> Ids:
        """docs/python.md lists the further options of truncation and padding."""
        # The usual call, spared two layers of Python.
        plain = pair is None and truncate is None and pad is None and truncate_side == "right"
        if plain and not options and type(text) is str and self._model.kernels_add_specials:
            return self._model.kernels.encode(text, add_special_tokens, parse_special_tokens)
        return encode.ids(
            self._model,
            text,
            add_special_tokens,
            pair=pair,
            parse_special_tokens=parse_special_tokens,
            truncate=truncate,
            truncate_side=truncate_side,
            pad=pad,
            **options,
        )

    def encode_full(
        self, text: Text | Iterable[Text], add_special_tokens: bool = True, **options: Any
    ) -> Encoding:
        """Takes `encode`'s options. With `is_split_into_words=True`, a text is a list of words."""
        if not options and type(text) is str:
            return encode.full_without_options(self._model, text, add_special_tokens)
        return encode.full(self._model, text, add_special_tokens, **options)

    def encode_batch(
        self, texts: Iterable[Text], add_special_tokens: bool = True, **options: Any
    ) -> list[Ids]:
        """Takes `pairs`, `threads`, and `encode`'s other options."""
        return encode.batch_ids(self._model, texts, add_special_tokens, **options)

    def encode_full_batch(
        self, texts: Iterable[Text | Iterable[Text]], add_special_tokens: bool = True, **options: Any
    ) -> list[Encoding]:
        """Takes `encode_batch`'s options."""
        return encode.batch_full(self._model, texts, add_special_tokens, **options)

    def encode_arrays(
        self, texts: Iterable[Text | Iterable[Text]], add_special_tokens: bool = True, **options: Any
    ) -> dict[str, arrays.Matrix]:
        """A model's int64 inputs, by name. Takes `encode_batch`'s options; the sides are the config's."""
        return arrays.encode(self._model, texts, add_special_tokens, **options)

    def encode_arrow(self, column: object, add_special_tokens: bool = True, **options: Any) -> Any:
        """An Arrow column of strings to a pyarrow list array of ids. Takes `encode_batch`'s options."""
        from tokmap.runtime.jobs import arrow

        return arrow.encode_column(self._model, column, add_special_tokens, **options)

    def count(
        self,
        text: Text,
        add_special_tokens: bool = True,
        *,
        pair: Text | None = None,
        parse_special_tokens: bool = True,
    ) -> int:
        text = string(text, "text")
        return encode.count(
            self._model, text, add_special_tokens, pair=pair, parse_special_tokens=parse_special_tokens
        )

    def chunk(
        self,
        text: Text,
        max_tokens: int | None = None,
        overlap: int = 0,
        *,
        format: TextFormat = "text",
        add_special_tokens: bool = True,
        parse_special_tokens: bool = True,
    ) -> list[Chunk]:
        """Pieces of at most `max_tokens`, by default `max_length`, cut between paragraphs where possible."""
        chunking = Chunking(
            self._model, max_tokens, overlap, add_special_tokens, parse_special_tokens, format
        )
        return list(chunking.chunks(string(text, "text")))

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        return self._model.kernels.decode(ids, skip_special_tokens)

    def decode_batch(self, batch: Iterable[Iterable[int]], skip_special_tokens: bool = True) -> list[str]:
        return each_row(items(batch, "ids"), "ids", lambda ids: self._model.decode(ids, skip_special_tokens))

    def decode_stream(
        self,
        skip_special_tokens: bool = True,
        state: str | None = None,
        *,
        prompt: Iterable[int] | None = None,
    ) -> DecodeStream:
        """After a `prompt`, the stream gives what its ids add to the prompt's text."""
        return DecodeStream(self._model, skip_special_tokens, state, prompt)

    def render_chat(self, messages: list[dict[str, Any]], **options: Any) -> str:
        """The prompt that vLLM would build. docs/chat.md lists the options."""
        return self._chats.text(messages, **options)

    def encode_chat(self, messages: list[dict[str, Any]], **options: Any) -> Ids:
        return self._chats.ids(messages, **options)

    def encode_chat_full(self, messages: list[dict[str, Any]], **options: Any) -> "ChatEncoding":
        """`encode_chat`'s ids, the message that each belongs to, and which the model would have produced."""
        return self._chats.full(messages, **options)

    def encode_next_turn(
        self, messages: list[dict[str, Any]], new_messages: list[dict[str, Any]], **options: Any
    ) -> Ids:
        """The ids to append after the token that ended the assistant's turn, with which `messages` ends."""
        return self._chats.next_turn(messages, new_messages, **options)

    def fit_chat(self, messages: list[dict[str, Any]], limit: int, **options: Any) -> list[dict[str, Any]]:
        """The messages without as many of the oldest turns as must go. Takes `encode_chat`'s options."""
        return [messages[index] for index in self._chats.fit(messages, limit, **options)]

    @cached_property
    def _chats(self) -> "Chats":
        from tokmap.runtime.chats.from_python import Chats

        return Chats(self._model)
