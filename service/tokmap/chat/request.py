"""The prompt for a chat request in vLLM's form, under an operator's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from tokmap.chat import messages, tools
from tokmap.chat.checks import array, choice, flag, optional, plain, required
from tokmap.chat.renderers.jinja import selection
from tokmap.chat.renderers.jinja.limits import memory_cap
from tokmap.errors import InputError
from tokmap.spec import ModelInfo

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
# Arguments of transformers' apply_chat_template, which vLLM keeps for itself.
_RESERVED_KWARGS = frozenset(
    {"conversation", "max_length", "padding", "return_dict", "return_tensors", "tokenize", "tokenizer_kwargs"}
)


@dataclass(frozen=True)
class ChatOptions:
    """The settings of a vLLM server that change a chat's prompt."""

    # Jinja source, or the name of one of the model's templates.
    template: str | None = None
    default_kwargs: Mapping[str, Any] = field(default_factory=dict)
    content_format: Literal["auto", "string", "openai"] = "auto"
    trust_request_template: bool = False
    exclude_tools_when_tool_choice_none: bool = False


def render_request(
    info: ModelInfo, request: Mapping[str, Any], options: ChatOptions, *, memory_limit: int | None = None
) -> list[str]:
    """The prompt in parts. `memory_limit` caps the growth of the whole process meanwhile: see memory_cap."""
    from tokmap.chat.renderers.jinja import template

    selection.check_renderable(info, template_given=options.template is not None)
    variables = _variables(info, request, options)
    open_ended = variables.pop("continue_final_message")
    sent = _template_sent(request, options)
    source = selection.template_source(
        info, sent or options.template, has_tools=variables["tools"] is not None
    )

    with memory_cap(memory_limit):
        compiled = template.from_request(source) if sent else template.configured(source)
        detect = options.content_format == "auto"
        conversation = messages.conversation(
            request.get("messages"),
            as_parts=compiled.wants_parts if detect else options.content_format == "openai",
            knows_developer=compiled.knows_developer,
        )
        return (compiled.render_open_ended if open_ended else compiled.render)(conversation, variables)


def _template_sent(request: Mapping[str, Any], options: ChatOptions) -> str | None:
    direct = optional(request, "chat_template", str)
    nested = optional(
        request.get("chat_template_kwargs") or {}, "chat_template", str, "chat_template_kwargs."
    )
    if (direct is not None or nested is not None) and not options.trust_request_template:
        raise InputError(
            "a chat template in a request is refused unless the server has --trust-request-chat-template",
            "chat_template",
        )
    # In vLLM, one among the kwargs ranks below the server's.
    return direct or (nested if options.template is None else None)


def _variables(info: ModelInfo, request: Mapping[str, Any], options: ChatOptions) -> dict[str, Any]:
    kwargs = plain(optional(request, "chat_template_kwargs", dict) or {}, "chat_template_kwargs")
    if reserved := _RESERVED_KWARGS & kwargs.keys():
        raise InputError(
            f"chat_template_kwargs cannot set {', '.join(sorted(reserved))}", "chat_template_kwargs"
        )
    fields = {
        "add_generation_prompt": flag(request, "add_generation_prompt", True),
        "continue_final_message": flag(request, "continue_final_message", False),
        "documents": _documents(request),
        "reasoning_effort": choice(request, "reasoning_effort", get_args(ReasoningEffort)),
    }
    if fields["add_generation_prompt"] and fields["continue_final_message"]:
        raise InputError(
            "continue_final_message needs add_generation_prompt to be false", "continue_final_message"
        )
    if fields["reasoning_effort"] is not None and "enable_thinking" not in kwargs:
        fields["enable_thinking"] = fields["reasoning_effort"] != "none"

    variables: dict[str, Any] = {f"{role}_token": token for role, token in info.roles.items()}
    variables.update({"tools": None, "documents": None, **options.default_kwargs})
    for layer in ({"tools": _tools(request, options)}, kwargs, fields):
        variables.update((name, value) for name, value in layer.items() if value not in (None, "auto"))
    return variables


def _documents(request: Mapping[str, Any]) -> list[dict[str, str]] | None:
    if request.get("documents") is None:
        return None
    documents = array(request["documents"], "documents")
    for index, document in enumerate(documents):
        param = f"documents[{index}]"
        if not all(isinstance(value, str) for value in required(document, dict, param).values()):
            raise InputError(f"{param} must hold only strings", param)
    return plain(list(documents), "documents")


def _tools(request: Mapping[str, Any], options: ChatOptions) -> list[dict[str, Any]] | None:
    given = request.get("tools")
    definitions = [] if given is None else tools.definitions(given)
    tool_choice = request.get("tool_choice")
    tools.check_choice(tool_choice, definitions)
    if tool_choice == "none" and options.exclude_tools_when_tool_choice_none:
        return None
    return definitions or None
