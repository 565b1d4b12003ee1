"""The failures that come of the server's load, and not of what a request says."""

from tokmap.engines.requests.errors import Failure


class Rejected(Failure):
    """The server cannot take the request now, and the client should try again. `cause` labels a metric."""

    def __init__(self, status: int, message: str, cause: str) -> None:
        super().__init__(status, message)
        self.cause = cause


class Overloaded(Rejected):
    def __init__(self, why: str, cause: str) -> None:
        super().__init__(429, f"The server is overloaded: {why}", cause)


class Overdue(Failure):
    def __init__(self, deadline: float) -> None:
        super().__init__(504, f"The request ran past its deadline of {deadline:g} s (--deadline)")
