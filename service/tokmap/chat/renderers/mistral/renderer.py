"""Mistral's own format, as mistral-common writes it."""

from typing import Any

from tokmap.chat.checks import json_only, optional
from tokmap.chat.renderer import Budget, ChatModel, Conversation, OverBudget, Prompt, Renderer
from tokmap.chat.renderers.mistral import schemas
from tokmap.chat.renderers.mistral.conversation import function_name, merged, read
from tokmap.chat.renderers.mistral.writer import CONTROL_TOKENS, PICTURE, THINKING_TOKENS, Writer, dumps
from tokmap.chat.renderers.tool_texts import ToolTexts
from tokmap.errors import InputError, UnsupportedError

_VERSIONS = (1, 2, 3, 7, 11, 13, 15)
# For each character of the results that versions before 7 parse as JSON.
_RESULT_SECONDS, _RESULT_BYTES = 150e-9, 80
_REPLY_FORMATS = ("text", "json_object", "json_schema", "structural_tag")
_ANY_JSON = {"anyOf": [{"type": "object"}, {"type": "array"}]}


class MistralRenderer(Renderer):
    name = "mistral"

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        if (facts := model.info.mistral) is None:
            raise UnsupportedError(
                "these chats are in Mistral's own format, which needs a file that this version of "
                "tokmap compiled from a tekken.json or a tokenizer.model.v*"
            )
        if facts.refusal is not None:
            raise UnsupportedError(facts.refusal)
        self._version = facts.version
        if self._version not in _VERSIONS:
            raise UnsupportedError(f"version {self._version} of Mistral's format is unknown")
        self._settings: dict[str, Any] | None = facts.model_settings_builder
        if self._version >= 15 and self._settings is None:
            raise UnsupportedError(
                "Mistral's format has no chats for a version 15 file without a model_settings_builder"
            )

        needed = [
            token for since, tokens in CONTROL_TOKENS.items() if since <= self._version for token in tokens
        ]
        found = {token: model.token_to_id(token) for token in (*needed, *THINKING_TOKENS, PICTURE)}
        ids = {token: token_id for token, token_id in found.items() if token_id is not None}
        if missing := [token for token in needed if token not in ids]:
            raise UnsupportedError(
                f"version {self._version} of Mistral's format needs the token {missing[0]}"
            )
        self._writer = Writer(self._version, ids, is_tekken=model.token_to_id("<0x00>") is None)
        self._tools = ToolTexts()

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        arguments = conversation.variables
        tools: Any = arguments.get("tools")
        turns = read(conversation.messages, self._version, bool(conversation.pictures))
        if (turns[-1].role == "assistant") != conversation.is_open:
            raise InputError(
                "in Mistral's format, a chat ends with the assistant's message "
                "exactly when continue_final_message is true",
                "messages",
            )
        schema = _reply_schema(arguments.get("response_format"), budget)
        settings = self._model_settings(arguments.get("reasoning_effort"), schema)
        if conversation.report:
            for index, turn in enumerate(turns):
                turn.index = index
        turns = merged(turns, self._version)
        if budget and self._version < 7:
            size = sum(len(turn.content) for turn in turns if turn.role == "tool")
            if size * _RESULT_SECONDS > budget.seconds or size * _RESULT_BYTES > budget.bytes:
                raise OverBudget
        try:
            described = self._tools.get(tools, lambda: _tools_text(tools, budget)) if tools else None
            is_traced = conversation.report is not None
            return self._writer.prompt(turns, described, settings, conversation.is_open, is_traced)
        except RecursionError:
            raise InputError("a tool, a call or a result holds JSON that is nested too deep") from None

    def _model_settings(self, effort: object, schema: dict[str, Any] | None) -> dict[str, Any]:
        """What the file asks to have stated in the prompt."""
        if self._settings is None:
            if effort is not None:
                raise InputError(
                    "Mistral's format takes a reasoning_effort from version 15 on", "reasoning_effort"
                )
            return {}
        settings: dict[str, Any] = {}
        if schema is not None and self._settings.get("json_schema") is not None:
            settings["json_schema"] = schema
        if (efforts := self._settings.get("reasoning_effort")) is not None:
            if effort is not None and effort not in efforts["values"]:
                choices = ", ".join(efforts["values"])
                raise InputError(
                    f"reasoning_effort must be one of {choices} for this model", "reasoning_effort"
                )
            settings["reasoning_effort"] = effort or efforts["default"]
        return settings


def _tools_text(definitions: list[dict[str, Any]], budget: Budget | None) -> str:
    functions = [
        {
            "name": function_name(tool["function"]["name"], "tools"),
            "description": tool["function"].get("description") or "",
            "parameters": tool["function"].get("parameters") or {},
        }
        for tool in definitions
    ]
    schemas.check([function["parameters"] for function in functions], "tools", budget)
    return dumps([{"type": "function", "function": function} for function in functions])


def _reply_schema(response_format: dict[str, Any] | None, budget: Budget | None) -> dict[str, Any] | None:
    if response_format is None:
        return None
    named = optional(response_format, "json_schema", dict, "response_format.") or {}
    if (schema := optional(named, "schema", dict, "response_format.json_schema.")) is not None:
        schemas.check([json_only(schema, "response_format")], "response_format", budget)
    kind = response_format.get("type")
    if kind not in _REPLY_FORMATS or (kind == "json_schema" and not named):
        raise InputError(f"response_format must be a valid {' or '.join(_REPLY_FORMATS)}", "response_format")
    return _ANY_JSON if kind == "json_object" else schema if kind == "json_schema" else None
