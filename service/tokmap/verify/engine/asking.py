"""Sends a caller's request to the engine: to the same route if the engine has it, else to one that it has."""

import codecs
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

import msgspec

from tokmap.engines.live import APIS, EngineServer
from tokmap.verify.engine.link import Link, Response
from tokmap.verify.engine.results import NoAnswer

_LONGEST_ERROR = 64 << 10
# A count names no length of output. A prefill names one token, whatever its budget for thinking.
_AS_PREFILL = {"max_tokens": 1, "kv_transfer_params": {"do_remote_decode": True}}


class CannotAsk(Exception):
    """None of the engine's routes gives what the request asks for."""


class Question(NamedTuple):
    """A request to one of tokmap's routes."""

    path: str
    body: bytes
    name: str = "a sampled request"
    # Whether it was chosen for comparing, and is no caller's.
    is_probe: bool = False
    # Of the caller, as in `Headers`.
    tenant: bytes = b""
    request_id: str | None = None


class OwnReply(Protocol):
    status: int
    body: bytes
    reason: str
    is_unsupported: bool


# Runs one of tokmap's own tasks on a body, for the sake of a question, without counting it as a request.
RunHere = Callable[[str, bytes, Question], Awaitable[OwnReply]]


class Asked(NamedTuple):
    """One request to the engine, and its answer. tokmap's own route at `path` takes the same `body`."""

    path: str
    body: bytes
    response: Response
    # Whether the answer is in the terms of the caller's route.
    is_same: bool = False


class _Error(msgspec.Struct):
    message: str = "no reason"
    error: "_Error | None" = None


class _Peek(msgspec.Struct):
    model: Any = None
    content: msgspec.Raw | msgspec.UnsetType = msgspec.UNSET


class Asker:
    """For one start of one engine."""

    def __init__(self, link: Link, server: EngineServer, names: list[str], run_here: RunHere) -> None:
        """`names` are those that the engine serves, its model's first."""
        self.server, self.names = server, names
        self._link, self.run_here = link, run_here
        self._lacking: set[str] = set()

    async def ask(self, question: Question, seconds: float, has_room: Callable[[int], bool]) -> list[Asked]:
        """Several only for several prompts. Raises CannotAsk or NoAnswer."""
        path, body = question.path, question.body
        peeked = _peek(body)
        if path == "/tokenize" and peeked.content is not msgspec.UNSET:
            raise CannotAsk("it does not speak llama.cpp's protocol")
        # The engine knows its adapters, but none of the names that only tokmap has.
        named = {"model": peeked.model if peeked.model in self.names else self.names[0]} if self.names else {}

        async def send(path: str, body: bytes, **more: object) -> Asked | None:
            if path in self._lacking:
                return None
            sent = with_fields(body, **named, **more)
            response = await self._link.send(path, sent, seconds, has_room, question.request_id)
            if response.lacks_route:
                self._lacking.add(path)
                return None
            return Asked(path, body, response)

        own = path if path in self.server.routes else path.replace("/v1/tokenize", "/tokenize")
        if own in self.server.routes and (asked := await send(own, body)):
            return [asked._replace(is_same=True)]
        if path not in APIS:
            raise CannotAsk(f"it has no route that stands in for {path}")
        api = APIS[path]
        if render := self.server.renders.get(api):
            whole = with_fields(body, **_AS_PREFILL) if api == "messages" else body
            if asked := await send(render, whole, mm_payload="none"):
                return [asked]
        reply, results = await self.run_here("restate", body, question), []
        if reply.status != 200:
            raise CannotAsk(f"it has no render route for {path}, and {message_of(reply.body)}")
        for restated in msgspec.json.decode(reply.body, type=list[msgspec.Raw]):
            if not (asked := await send(self.server.tokenize, bytes(restated))):
                raise NoAnswer(f"it has no {self.server.tokenize}")
            results.append(asked)
        return results


def with_fields(body: bytes, **fields: object) -> bytes:
    """Adds to a JSON object without parsing it. Of two equal keys, every engine reads the later."""
    if not fields:
        return body
    start = body.removeprefix(codecs.BOM_UTF8).rstrip()[:-1].rstrip()
    return start + (b"" if start.endswith(b"{") else b",") + msgspec.json.encode(fields)[1:]


def message_of(error: bytes) -> str:
    """Of an error's body in OpenAI's, Anthropic's or SGLang's shape."""
    try:
        found = msgspec.json.decode(error[:_LONGEST_ERROR], type=_Error)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return "no reason"
    return (found.error or found).message


def _peek(body: bytes) -> _Peek:
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=_Peek)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return _Peek()
