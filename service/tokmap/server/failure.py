"""The error for a request that the server cannot run, with its HTTP status and its reason."""

from http import HTTPStatus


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


class Rejected(Failure):
    """The server cannot take the request now, and the client should try again. `cause` labels a metric."""

    def __init__(self, status: int, message: str, cause: str) -> None:
        super().__init__(status, message)
        self.cause = cause


class Overdue(Failure):
    def __init__(self, deadline: float) -> None:
        super().__init__(504, f"The request ran past its deadline of {deadline:g} s (--deadline)")
