"""The bodies of the routes of llama.cpp's server, and of its errors."""

from typing import Annotated, Any

import msgspec

from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.errors import Failure

_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    429: "unavailable_error",
    503: "unavailable_error",
}


class LlamaCppTokenize(msgspec.Struct):
    content: str | list[str | Annotated[int, msgspec.Meta(ge=0, lt=2**31)]]
    # One that is not true or false has its default.
    add_special: Any = False
    parse_special: Any = True
    with_pieces: Any = False
    model: str | None = None


class LlamaCppPiece(msgspec.Struct, gc=False):
    id: int
    # Its bytes, if they are not UTF-8.
    piece: str | list[int]


class LlamaCppTokens(msgspec.Struct):
    tokens: list[int | LlamaCppPiece]


class ApplyTemplate(Chat, kw_only=True):
    model: str | None = None


class AppliedTemplate(msgspec.Struct):
    prompt: str


class LlamaCppErrorDetail(msgspec.Struct):
    code: int
    message: str
    type: str


class LlamaCppError(msgspec.Struct):
    error: LlamaCppErrorDetail


def error(failure: Failure) -> LlamaCppError:
    usual = "invalid_request_error" if failure.status < 500 else "server_error"
    return LlamaCppError(
        LlamaCppErrorDetail(failure.status, failure.message, _ERROR_TYPES.get(failure.status, usual))
    )
