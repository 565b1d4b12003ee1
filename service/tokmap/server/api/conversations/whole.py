"""Reads a chat, Messages or Responses request that was sent as a field of another, as on /fit and /diff."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Raw

from tokmap.engines.requests import apis
from tokmap.engines.requests.apis import WholeApi
from tokmap.engines.requests.errors import Failure
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.reading import bodies
from tokmap.engines.requests.render import RenderChat, RenderResponses
from tokmap.errors import InputError
from tokmap.server.api import limits
from tokmap.server.api.call import Call

Whole = Annotated[Raw, Meta(description="A whole request.", extra_json_schema={"type": "object"})]

SCHEMAS: dict[WholeApi, Any] = {
    "chat": RenderChat,
    "messages": MessagesRequest,
    "responses": RenderResponses,
}


@contextlib.contextmanager
def within(call: Call, name: str, body: Raw) -> Iterator[None]:
    """The call's body is, for a while, the request that is its field `name`."""
    outer, call.body = call.body, bytes(body)
    call.expect(memory=len(body))
    try:
        yield
    except (Failure, InputError) as error:
        if error.param != "limit":
            error.param = f"{name}.{error.param}" if error.param else name
        raise
    finally:
        call.body = outer


def api_of(call: Call) -> WholeApi | None:
    limits.check_unparsed_chat(call)
    before = call.memory
    call.expect_json(len(call.body))
    call.memory = before
    spelled = bodies.spellings(call.body, apis.TELLING_FIELDS)
    read = {
        name: bodies.parse(bytes(spelled[name]), object) for name in spelled.keys() & {"messages", "tools"}
    }
    return apis.api_of(spelled | read)
