"""POST /diff: where the prompts of two requests part, and why."""

from typing import Annotated

from msgspec import Meta

from tokmap.engines.requests.apis import WholeApi
from tokmap.engines.requests.errors import Failure
from tokmap.engines.requests.reading import bodies
from tokmap.runtime.jobs import diffing
from tokmap.runtime.jobs.outlines import outline
from tokmap.server.api import parsing
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.conversations.whole import SCHEMAS, Whole, api_of, within
from tokmap.server.api.native.schemas import _Request


class DiffRequest(_Request, kw_only=True):
    a: Whole
    b: Whole
    api: Annotated[
        WholeApi | None, Meta(description="By default, the one whose fields each request has.")
    ] = None


def diff(call: Call) -> Reply:
    """Find where the prompts of two requests part, and why"""
    call.require_worker()
    fields = bodies.parse(call.body, DiffRequest)
    given = {"a": fields.a, "b": fields.b}
    apis: dict[str, WholeApi | None] = {}
    for name, body in given.items():
        with within(call, name, body):
            apis[name] = fields.api or api_of(call)
    sides, models = [], []
    for name, body in given.items():
        # Plain messages could be of either API, and are taken to be of the other request's.
        api: WholeApi = apis[name] or ("messages" if "messages" in apis.values() else "chat")
        with within(call, name, body):
            request = parsing.as_engine(call, SCHEMAS[api])
            models.append(call.model(fields.model or request.model))
            whole = outline(request)
            traced = call.steps(models[-1]).traced(api, request, whole.messages)
            sides.append(diffing.Rendered(request, whole, *traced))
    if models[0] is not models[1]:
        raise Failure(400, "The requests name different models, which share no cache; give `model`", "model")
    call.expect_json(len(call.body))
    difference = diffing.diff(*sides)
    return json_reply(difference, difference.a.count + difference.b.count)
