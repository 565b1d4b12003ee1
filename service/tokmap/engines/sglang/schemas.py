"""The bodies of SGLang's own routes, and of its errors."""

from typing import Any

import msgspec

from tokmap.engines.requests.chat import Chat, TokenId
from tokmap.engines.requests.errors import Failure, Malformed


class TokenizeChat(Chat, kw_only=True):
    """What SGLang's own /tokenize takes: it tells a flag that was given from one that was left out."""

    add_generation_prompt: bool | None = None  # type: ignore[assignment]
    # Unless given: true for a prompt, and false for a chat.
    add_special_tokens: bool | None = None


class SglangTokenize(TokenizeChat, kw_only=True):
    model: str | None = None
    prompt: str | list[str] | None = None
    messages: list[dict[str, Any]] | None = None  # type: ignore[assignment]


class SglangTokens(msgspec.Struct):
    tokens: list[int | list[int]]
    count: int | list[int]
    max_model_len: int


class SglangDetokenize(msgspec.Struct, kw_only=True):
    tokens: list[TokenId]
    skip_special_tokens: bool = True
    model: str | None = None


class SglangDetokenizeBatch(SglangDetokenize, kw_only=True):
    tokens: list[list[TokenId]]  # type: ignore[assignment]


class SglangText(msgspec.Struct):
    text: str | list[str]


class SglangError(msgspec.Struct, kw_only=True):
    object: str = "error"
    message: str
    type: str
    param: str | None
    code: int


def error(failure: Failure) -> SglangError:
    kind = "Bad Request" if isinstance(failure, Malformed) else failure.type
    return SglangError(message=failure.message, type=kind, param=failure.param, code=failure.status)
