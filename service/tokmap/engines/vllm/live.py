"""What a running vLLM publishes about itself, and how to ask one that has only /tokenize."""

import json
from typing import Any

import msgspec

from tokmap.chat.renderer import Budget
from tokmap.engines.engine import Api, Engine, Request
from tokmap.engines.live import Card, EngineServer, Get, Published
from tokmap.engines.requests.chat import Chat, ReasoningEffort
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.vllm import anthropic, responses
from tokmap.engines.vllm.engine import Vllm
from tokmap.engines.vllm.probes import Probes
from tokmap.errors import UnsupportedError

# The flags of the render fingerprint that tokmap has too, under the same names.
_FLAGS = (
    "tokenizer_mode",
    "chat_template",
    "chat_template_content_format",
    "default_chat_template_kwargs",
    "reasoning_effort_map",
    "anthropic_disabled_thinking_effort",
    "exclude_tools_when_tool_choice_none",
    "mm_processor_kwargs",
    "media_io_kwargs",
    "trust_request_chat_template",
)


class Server(EngineServer):
    name = "vllm"
    tokenize = "/tokenize"
    # `vllm serve` has these only with --enable-scale-out.
    renders = {  # noqa: RUF012
        "chat": "/v1/chat/completions/render",
        "messages": "/v1/messages/render",
        "responses": "/v1/responses/render",
        None: "/v1/completions/render",
    }
    routes = frozenset({*renders.values(), tokenize, "/detokenize", "/v1/messages/count_tokens"})

    async def read(self, get: Get, model: Card | None) -> Published:
        version = (await get("/version")).get("version")
        fingerprint = await get("/inference/v1/render_fingerprint")
        flags = _object(_object(fingerprint.get("manifest")).get("flags"))
        settings = {name: flags[name] for name in _FLAGS if name in flags}
        if flags.get("chat_template_fallback"):
            settings["chat_template"] = flags["chat_template_fallback"]
        source = model.root if model else None
        if source:
            settings["engine_model"] = source
        return Published(version, source, settings, fingerprint.get("render_fingerprint"))

    def restate(self, engine: Engine, api: Api, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(request, Chat):
            chat = _converted(engine, request)
            fields = {
                name: value for name, value in msgspec.structs.asdict(chat).items() if value is not None
            }
        if fields.pop("tool_choice", None) == "none" and engine.options.exclude_tools_when_tool_choice_none:
            fields.pop("tools", None)
        for message in fields["messages"]:
            # /tokenize does not know the older name.
            if (thought := message.pop("reasoning_content", None)) is not None and message.get(
                "reasoning"
            ) is None:
                message["reasoning"] = thought
            for call in () if isinstance(request, Chat) else message.get("tool_calls") or ():
                if not isinstance(arguments := call["function"]["arguments"], str):
                    call["function"]["arguments"] = json.dumps(arguments)
        return fields


class _NoProbes(Probes):
    """What vLLM finds by trying its template cannot be found with another."""

    def keeps_inline_system(self, budget: Budget | None) -> bool:
        raise UnsupportedError("only the engine knows where its template takes a later system message")

    def effort_without_thinking(self, budget: Budget | None) -> ReasoningEffort:
        raise UnsupportedError("only the engine knows how its template turns thinking off")


def _converted(engine: Engine, request: Any) -> Chat:
    if isinstance(engine, Vllm) and not engine.refusal:
        if isinstance(request, MessagesRequest):
            return anthropic.convert(request, engine.reader, _NoProbes(engine.reader), None)
        if isinstance(chat := responses.convert(request, engine.reader), Chat):
            return chat
    raise UnsupportedError("in this model's format, such a request is no chat")


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
