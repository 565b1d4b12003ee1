"""Why a request is not answered, with its HTTP status, and the usual body that says so."""

from http import HTTPStatus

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
