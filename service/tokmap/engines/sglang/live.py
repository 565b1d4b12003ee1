"""What a running SGLang publishes about itself. Its /health generates a token, so that is never asked."""

import contextlib
from pathlib import Path
from typing import Any, NoReturn

from tokmap.engines.engine import Api, Engine, Request
from tokmap.engines.live import Card, EngineServer, Get, Published
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.sglang import anthropic, responses
from tokmap.engines.sglang.chats import Completion
from tokmap.engines.sglang.engine import Sglang
from tokmap.engines.sglang.readers.jinja import JinjaReader
from tokmap.engines.sglang.schemas import TokenizeChat
from tokmap.errors import UnsupportedError

# The server's arguments that tokmap has too, under the same names.
_ARGUMENTS = ("default_chat_template_kwargs", "trust_request_chat_template", "allow_auto_truncate")
# /model_info has these with "auto" resolved.
_PARSERS = ("reasoning_parser", "tool_call_parser")
# These have no counterpart, or none that can always be read from here.
_WATCHED = ("chat_template", "revision", "tokenizer_mode", "json_model_override_args", "tokenizer_backend")


class Server(EngineServer):
    name = "sglang"
    tokenize = "/v1/tokenize"
    tokenize_schema = TokenizeChat
    routes = frozenset({tokenize, "/tokenize", "/detokenize", "/v1/detokenize", "/v1/messages/count_tokens"})

    async def read(self, get: Get, model: Card | None) -> Published:
        server = await get("/server_info") or await get("/get_server_info")
        about = server | (await get("/model_info") or await get("/get_model_info"))
        settings = {name: about[name] for name in _ARGUMENTS + _PARSERS if name in about}
        if about.get("tokenizer_mode") == "mistral":
            settings["tokenizer_mode"] = "mistral"
        if template := _template(about.get("chat_template")) or about.get("hf_chat_template_name"):
            settings["chat_template"] = template
        source = about.get("tokenizer_path") or about.get("model_path")
        return Published(about.get("version"), source, settings, [about.get(name) for name in _WATCHED])

    def restate(self, engine: Engine, api: Api, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(request, Chat):
            return _as_chat(_converted(engine, request))
        # Given at all, these two make its route for counting depart from the one that generates.
        fields.pop("add_special_tokens", None)
        if request.add_generation_prompt or request.continue_final_message:
            fields.pop("add_generation_prompt", None)
        return fields


class _UnknownTemplate(JinjaReader):
    """What SGLang finds by reading its template cannot be found in another."""

    @property
    def traits(self) -> NoReturn:
        raise UnsupportedError("only the engine knows how its template takes thinking and system messages")


def _converted(engine: Engine, request: Any) -> Completion:
    if isinstance(engine, Sglang) and not engine.refusal:
        reader = engine.reader
        if isinstance(reader, JinjaReader):
            reader = _UnknownTemplate(engine.model, engine.options)
        convert = anthropic.convert if isinstance(request, MessagesRequest) else responses.convert
        if isinstance(completion := convert(request, reader, None), Completion):
            return completion
    raise UnsupportedError("in this model's format, such a request is no chat")


def _as_chat(completion: Completion) -> dict[str, Any]:
    # As a field of its own, the effort would set the templates' switches too.
    effort = {} if completion.effort is None else {"reasoning_effort": completion.effort}
    fields: dict[str, Any] = {"messages": completion.messages, "response_format": completion.response_format}
    fields["chat_template_kwargs"] = effort | completion.kwargs
    if completion.tools:
        named = {"type": "function", "function": {"name": completion.chosen_tool}}
        fields |= {"tools": completion.tools, "tool_choice": completion.tool_choice or named}
    return {name: value for name, value in fields.items() if value}


def _template(path: object) -> str | None:
    """SGLang gives only its template's path. If that file is not here too, the probes decide."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(path, str) and path.endswith(".jinja") and Path(path).is_file():
            return Path(path).read_text(encoding="utf-8")
    return None
