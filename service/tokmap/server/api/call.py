"""What an operation is given (a `Call`), what it returns (a `Reply`), and how it is listed (a `Route`).

An operation turns a request's bytes into its reply's, and can run in any process. Before each step it adds
that step's worst cost to an estimate. If the estimate passes what this process allows, the request starts
again where more is allowed.
"""

import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec

from tokmap._kernels import passage_tenant
from tokmap.engines.requests.errors import Failure, usual_error
from tokmap.engines.requests.reading.bodies import parse
from tokmap.engines.requests.sizes import TOO_DEEP
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime.chats.setup import Setup
from tokmap.runtime.chats.steps import Steps
from tokmap.runtime.costs.estimate import Estimate, Exceeded
from tokmap.server.config.settings import Settings
from tokmap.server.models import tenants
from tokmap.server.models.catalog import Catalog, Model

log = logging.getLogger("tokmap")

JSON = b"application/json"
BINARY = b"application/octet-stream"

T = TypeVar("T")

_HELD_OF_PARTS = 4 << 20


class Headers(msgspec.Struct, array_like=True):
    """What operations need to know of a request's headers."""

    plain_text: bool = False
    wants_binary: bool = False
    request_id: str | None = None
    query: bytes = b""
    # Of a text/plain body.
    charset: str = ""
    # What stands for the `{name}` at the end of the route's path.
    path_parameter: str = ""
    # A digest of the API key that the request was accepted with.
    tenant: bytes = b""

    def model_in_query(self) -> str | None:
        return dict(parse_qsl(self.query.decode(errors="replace"))).get("model")


class Reply(msgspec.Struct, array_like=True, gc=False):
    body: bytes
    # How many tokens were encoded or decoded, for the metrics.
    tokens: int = 0
    status: int = 200
    content_type: bytes = JSON
    # Set by `run`.
    model: str = ""
    # Why it failed, where the status does not say.
    reason: str = ""
    # The field at fault, for the log.
    param: str | None = None
    # Whether its ids are an engine's and not the file's; None where the route says which.
    as_engine: bool | None = None
    # Whether it failed on something that tokmap cannot reproduce.
    is_unsupported: bool = False
    # Set for a piece of a batch: its number of items, the longest one's length if that decides padding,
    # and its tokens that count towards --max-detailed-tokens.
    items: int = 0
    longest: int = 0
    detailed: int = 0


class Call(Estimate, eq=False, gc=False):
    """One request, and all that an operation may use to answer it."""

    body: bytes
    headers: Headers
    settings: Settings
    models: Catalog
    send_part: "Callable[[Call, bytes], None] | None" = None
    parts: list[bytes] = msgspec.field(default_factory=list)
    model_name: str = ""
    as_engine: bool | None = None
    # In place of the route's, where several protocols share a path.
    error: "ErrorFormat | None" = None

    def expect_parts(self, size: int) -> None:
        """For a reply that goes through `write`, which a worker passes on as it comes."""
        held = min(size, _HELD_OF_PARTS) if self.send_part else size
        self.reply += size - held
        self.expect(reply=held)

    def parse(self, schema: type[T]) -> T:
        self.expect_json(len(self.body))
        return parse(self.body, schema)

    def keep_apart(self, salt: object = None) -> None:
        """From here on, the request shares cached passages only with those of the same API key and salt."""
        tenant = self.headers.tenant
        if salt is not None:
            tenant = blake2b(ascii((tenant, salt)).encode(), digest_size=16).digest()
        tenants.note(tenant)
        passage_tenant.set(tenant if self.settings.passage_cache_bytes else None)

    def model(self, name: str | None) -> Model:
        """The model that the request names, which also labels its metrics."""
        model = self.models.find(name)
        self.model_name = model.name
        if model.compiled.kernels.uses_regex:
            self.require_worker()
        return model

    def steps(self, model: Setup, untrusted: bool = False) -> Steps:
        """For the request's chat. With `untrusted`, what was typed in it stays text."""
        return Steps(model, self, len(self.body), untrusted)

    def write(self, part: bytes) -> None:
        """Sends the next part of a long JSON reply, so that it is never held whole. `Reply.body` is the last.

        Check the whole request first: once the client has had a part, an error can only close its connection.
        """
        if self.send_part:
            self.send_part(self, part)
        else:
            self.parts.append(part)


Operation = Callable[[Call], Reply]
ErrorFormat = Callable[[Failure], msgspec.Struct]


def refusal(error: ErrorFormat, failure: Failure) -> Reply:
    body = msgspec.json.encode(error(failure))
    return Reply(body, status=failure.status, model=failure.model, reason=failure.reason, param=failure.param)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    # Its docstring is the route's summary.
    operation: Operation
    # Types that msgspec can describe, or tuples of alternatives, for the OpenAPI document.
    reply: Any = None
    request: Any = None
    other_errors: tuple[type, ...] = ()
    # Words every failure, the front's too (401, 413, 429...).
    error: ErrorFormat = usual_error

    @property
    def summary(self) -> str:
        return self.operation.__doc__ or ""


def json_reply(value: object, tokens: int = 0) -> Reply:
    return Reply(msgspec.json.encode(value), tokens)


def run(route: Route, call: Call) -> Reply:
    """Answers the call whatever goes wrong; only Exceeded gets out."""
    call.memory += len(call.body)
    try:
        call.keep_apart()
        reply = route.operation(call)
        if call.parts and reply.status == 200:
            reply.body = b"".join([*call.parts, reply.body])
    except Exception as exception:
        if isinstance(exception, MemoryError):
            # Without its traceback, which holds whatever filled the memory.
            raise Exceeded from exception.with_traceback(None)
        reply = refusal(call.error or route.error, as_failure(exception))
        reply.is_unsupported = isinstance(exception, UnsupportedError) or reply.reason == "unsupported_part"
    reply.model, reply.as_engine = call.model_name, call.has_chat or call.as_engine
    return reply


def as_failure(exception: Exception) -> Failure:
    match exception:
        case Failure():
            return exception
        case InputError() | UnsupportedError():
            message = str(exception).encode(errors="backslashreplace").decode()
            return Failure(400, message, getattr(exception, "param", None), getattr(exception, "reason", ""))
        case RecursionError():
            return Failure(400, TOO_DEEP)
    # An exception's message may quote the prompt, so the log gets only its type and place.
    frames = "".join(traceback.format_tb(exception.__traceback__))
    log.error("Unexpected %s\n%s", type(exception).__name__, frames)
    return Failure(500, f"Unexpected {type(exception).__name__}; the server's log says where")
