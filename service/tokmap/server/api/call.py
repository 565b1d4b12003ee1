"""An operation is one function from a request's bytes to its reply's. It runs in any process."""

import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import msgspec
import orjson

from tokmap.errors import InputError, UnsupportedError
from tokmap.server.api.bodies import TOO_DEEP
from tokmap.server.catalog import Catalog, Model
from tokmap.server.failure import Failure
from tokmap.server.settings import Settings

log = logging.getLogger("tokmap")

JSON = b"application/json"
BINARY = b"application/octet-stream"


class Headers(msgspec.Struct, array_like=True):
    """What operations need to know of a request's headers."""

    plain_text: bool = False
    wants_binary: bool = False
    request_id: str | None = None
    query: bytes = b""

    def model_in_query(self) -> str | None:
        return dict(parse_qsl(self.query.decode(errors="replace"))).get("model")


class Reply(msgspec.Struct, array_like=True):
    body: bytes
    # How many tokens were encoded or decoded, for the metrics.
    tokens: int = 0
    status: int = 200
    content_type: bytes = JSON
    # Set by `run`.
    model: str = ""
    # Set for a piece of a batch: its number of items, and the longest one's length if that decides padding.
    items: int = 0
    longest: int = 0


class NeedsWorker(Exception):
    """The operation began in the front process, but is not certain to be quick."""


@dataclass(slots=True)
class Call:
    """One request, and all that an operation may use to answer it."""

    body: bytes
    headers: Headers
    settings: Settings
    models: Catalog
    inline: bool = False
    model_name: str = ""

    def model(self, name: str | None) -> Model:
        """The model that the request names, which also labels its metrics."""
        model = self.models.find(name)
        if model.compiled.kernels.uses_regex:
            self.require_worker()
        self.model_name = model.name
        return model

    def require_worker(self) -> None:
        """In the front process, starts the operation again in a worker, where a deadline can stop it."""
        if self.inline:
            raise NeedsWorker


Operation = Callable[[Call], Reply]
ErrorFormat = Callable[[Failure, bytes], Reply]


class ErrorDetail(msgspec.Struct):
    message: str
    type: str
    param: str | None
    code: int


class ErrorReply(msgspec.Struct):
    error: ErrorDetail


def error_reply(failure: Failure, _body: bytes = b"") -> Reply:
    detail = ErrorDetail(failure.message, failure.type, failure.param, failure.status)
    return Reply(msgspec.json.encode(ErrorReply(detail)), status=failure.status)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    operation: Operation
    summary: str
    # Types that msgspec can describe, or tuples of alternatives. Only the OpenAPI document reads them.
    request: Any = None
    reply: Any = None
    error_schema: Any = ErrorReply
    # Words every failure, the front's too (401, 413, 429...), whose request body may be empty or huge.
    error: ErrorFormat = error_reply
    # Whether a small request may start in the front process.
    inline: bool = True


def json_reply(value: object, tokens: int = 0, status: int = 200) -> Reply:
    """Serializes plain values and NumPy arrays. Wrap ready JSON in `orjson.Fragment`."""
    return Reply(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), tokens, status)


def run(operation: Operation, error: ErrorFormat, call: Call) -> Reply:
    """Answers the call whatever goes wrong; only NeedsWorker gets out."""
    try:
        reply = operation(call)
    except NeedsWorker:
        raise
    except Exception as exception:
        reply = error(_as_failure(exception), call.body)
    reply.model = call.model_name
    return reply


def _as_failure(exception: Exception) -> Failure:
    match exception:
        case Failure():
            return exception
        case InputError():
            return Failure(400, _printable(exception), exception.param)
        case UnsupportedError():
            return Failure(400, _printable(exception))
        case RecursionError():
            return Failure(400, TOO_DEEP)
        case MemoryError():
            return Failure(413, "The request needs more memory than the server may use")
    # An exception's message may quote the prompt, so the log gets only its type and place.
    frames = "".join(traceback.format_tb(exception.__traceback__))
    log.error("Unexpected %s\n%s", type(exception).__name__, frames)
    return Failure(500, f"Unexpected {type(exception).__name__}; the server's log says where")


def _printable(exception: Exception) -> str:
    return str(exception).encode(errors="backslashreplace").decode()
