"""GET /engine, and the fields of its reply.

Only the front process knows how a model stands with its live engine, so it replaces the reply made here.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.verify.engine.results import Disagreement

State = Literal["unchecked", "agrees", "differs"]


class Conflict(msgspec.Struct):
    """A flag that the operator gave, and which therefore stays, though the engine has another value."""

    setting: str
    given: Any
    engine: Any

    def __str__(self) -> str:
        flag = "--" + self.setting.replace("_", "-")
        return f"{flag} is {self.given!r} here, and {self.engine!r} in the engine"


class EngineReport(msgspec.Struct, kw_only=True):
    model: str | None = None
    state: State = "unchecked"
    engine: Annotated[str | None, Meta(description="`vllm` or `sglang`, once it has answered.")] = None
    version: str | None = None
    reachable: Annotated[bool, Meta(description="Whether the last check got its answers.")] = False
    checked_at: Annotated[float | None, Meta(description="The last comparison, in Unix time.")] = None
    difference: Disagreement | None = None
    adopted: Annotated[dict[str, Any], Meta(description="The settings taken from the engine.")] = {}
    conflicts: list[Conflict] = []
    problem: Annotated[str | None, Meta(description="What keeps tokmap from following the engine.")] = None


def report(call: Call) -> Reply:
    """Whether the ids agree with the live engine's"""
    if not any(call.models):
        # The engine has yet to name its model.
        return json_reply(EngineReport())
    model = call.model(call.headers.model_in_query())
    problem = None if model.settings.engine_url else "the model has no --engine-url"
    return json_reply(EngineReport(model=model.name, problem=problem))
