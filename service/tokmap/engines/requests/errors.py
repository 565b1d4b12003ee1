"""Why a request is not answered, with its HTTP status, and the body in which each API says so."""

from http import HTTPStatus
from typing import Literal

import msgspec


class Failure(Exception):
    """Ends a request with `status`. `param` names the field at fault, and the rest label the metric."""

    def __init__(
        self, status: int, message: str, param: str | None = None, reason: str = "", model: str = ""
    ) -> None:
        super().__init__(message)
        self.model = model
        self.status = status
        self.message = message
        self.param = param
        self.reason = reason

    @property
    def type(self) -> str:
        # Python's phrase for 413 depends on its version.
        phrase = "Content Too Large" if self.status == 413 else HTTPStatus(self.status).phrase
        return phrase.replace(" ", "").removesuffix("Error") + "Error"


class Malformed(Failure):
    """The body is not JSON, or does not fit the route's schema."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(400, message, param)


class ErrorDetail(msgspec.Struct):
    message: str
    type: str
    param: str | None
    code: int


class ErrorReply(msgspec.Struct):
    error: ErrorDetail


def usual_error(failure: Failure) -> ErrorReply:
    return ErrorReply(ErrorDetail(failure.message, failure.type, failure.param, failure.status))


_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class AnthropicError(msgspec.Struct):
    type: str
    message: str


class AnthropicErrorReply(msgspec.Struct):
    type: Literal["error"]
    error: AnthropicError


def anthropic_error(failure: Failure) -> AnthropicErrorReply:
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    return AnthropicErrorReply(
        "error", AnthropicError(_ANTHROPIC_TYPES.get(failure.status, usual), failure.message)
    )


_OPENAI_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class OpenAiError(msgspec.Struct):
    message: str
    type: str
    param: str | None
    code: str | None


class OpenAiErrorReply(msgspec.Struct):
    error: OpenAiError


def openai_error(failure: Failure) -> OpenAiErrorReply:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    return OpenAiErrorReply(
        OpenAiError(failure.message, kind, failure.param, _OPENAI_CODES.get(failure.status))
    )
