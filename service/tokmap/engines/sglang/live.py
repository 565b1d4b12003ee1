"""What a running SGLang publishes about itself. Its /health generates a token, so that is never asked."""

import contextlib
from pathlib import Path
from typing import Any

from tokmap.engines.engine import Api, Engine, Request
from tokmap.engines.live import Card, EngineServer, Get, Published
from tokmap.engines.sglang.chats import TokenizeChat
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
        if api != "chat":
            raise UnsupportedError("its /v1/tokenize takes only chats")
        # Its chat route passes over these two, and its route for counting does not.
        return {
            name: fields[name]
            for name in fields
            if name not in ("add_generation_prompt", "add_special_tokens")
        }


def _template(path: object) -> str | None:
    """SGLang gives only its template's path. If that file is not here too, the probes decide."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(path, str) and path.endswith(".jinja") and Path(path).is_file():
            # As SGLang reads it.
            return Path(path).read_text(encoding="utf-8").strip("\n").replace("\\n", "\n")
    return None
