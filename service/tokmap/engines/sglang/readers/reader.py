"""The base of the readers, and the conversation that they make."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, Prompt, Renderer, Span, Text
from tokmap.engines.options import ChatOptions
from tokmap.engines.sglang.chats import MESSAGE_KEYS, Completion, json_object
from tokmap.errors import InputError
from tokmap.lazy import cached_property

if TYPE_CHECKING:
    from tokmap.engines.sglang.traits import Traits

# SGLang serves these as text models unless it is told otherwise.
_TEXT_BY_DEFAULT = (
    "Gemma3ForConditionalGeneration",
    "Llama4ForConditionalGeneration",
    "Step3VLForConditionalGeneration",
)


class Framed(Conversation, kw_only=True):
    """A format's conversation, with what SGLang puts around its prompt."""

    # None if the request brought its own ids.
    inner: Conversation | None
    before: Sequence[Span]
    after: Sequence[Span]
    # In place of the model's usual one.
    format: Renderer | None = None


def framed(inner: Conversation | None, before: Sequence[Span] = (), after: Sequence[Span] = ()) -> Framed:
    return Framed(inner.messages if inner else [], inner=inner, before=before, after=after)


class FramedRenderer(Renderer):
    def __init__(self, usual: Renderer) -> None:
        super().__init__(usual.model)
        self._usual, self.name, self.runs_templates = usual, usual.name, usual.runs_templates

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        if not isinstance(conversation, Framed):
            return self._usual.render(conversation, budget)
        if (inner := conversation.inner) is None:
            return [*conversation.before]
        inner.report, renderer = conversation.report, conversation.format or self._usual
        try:
            middle = renderer.render(inner, budget)
        except InputError:
            if not renderer.runs_templates or not (tools := inner.variables["tools"]):
                raise
            # A template that fails is tried again with bare functions as its tools.
            variables = inner.variables | {"tools": [tool["function"] for tool in tools]}
            middle = renderer.render(msgspec.structs.replace(inner, variables=variables), budget)
        return [*conversation.before, *middle, *conversation.after]


class Reader:
    format: ClassVar[type[Renderer]]
    # Whether SGLang leaves a request with deferred tools to the format's own library, unconverted.
    loads_tools = False

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        self.model, self.options, info = model, options, model.info
        self.is_multimodal = bool(info.vision or info.processor) and not any(
            name in _TEXT_BY_DEFAULT for name in info.architectures[:1]
        )

    def read(self, completion: Completion, untrusted: bool, budget: Budget | None) -> Framed:
        raise NotImplementedError

    def read_simple(self, messages: list[Message]) -> Conversation | None:
        """None if there is no short way."""
        return None

    def keeps_inline_system(self, budget: Budget | None) -> bool:
        return False

    def has_place_for_reasoning(self) -> bool:
        return True

    @cached_property
    def source(self) -> str | None:
        """The model's template, which SGLang reads for its switches even where it renders in code."""
        info, given = self.model.info, self.options.chat_template
        if given is None:
            preferred = info.processor_template if self.is_multimodal else None
            return preferred or next(iter(info.chat_templates.values()), None)
        if given not in info.chat_templates and "{" not in given:
            message = f"the chat template {given[:200]!r} is neither Jinja nor one of the model's templates"
            raise InputError(message, "chat_template")
        return info.chat_templates.get(given) or given.strip("\n").replace("\\n", "\n")

    @cached_property
    def traits(self) -> "Traits | None":
        from tokmap.chat.renderers.jinja import template
        from tokmap.engines.sglang.traits import Traits

        return None if self.source is None else Traits(template.configured(self.source))

    @cached_property
    def ends(self) -> tuple[Prompt, Prompt]:
        """The ids that the tokenizer puts before and after a text."""
        parts = self.model.layout(False, True)
        at = next(at for at, part in enumerate(parts) if part.text is not None)
        return [part.id for part in parts[:at]], [part.id for part in parts[at + 1 :]]

    def take_reply(self, completion: Completion, messages: list[Message], untrusted: bool) -> Prompt:
        """A last message of the assistant's is taken out and continued, or else becomes the user's."""
        last = messages[-1]
        if last["role"] != "assistant" or not isinstance(text := last["content"], str):
            return []
        if not completion.continues:
            if completion.opens_turn is None and "reasoning_content" not in last:
                messages[-1] = {"role": "user", "content": text}
            return []
        messages.pop()
        if not messages:
            raise InputError("a message must come before the one that is continued", "messages")
        if not text:
            return []
        # It is encoded as a text of its own, less a first token that is BOS.
        (before, after), bos = self.ends, self.model.info.roles.get("bos")
        if bos and not before and not untrusted:
            text = text.removeprefix(bos)
        skipped = bool(bos) and before[:1] == [self.model.token_to_id(bos or "")]
        return [*before[skipped:], Text(text, parse=not untrusted), *after]


def shaped(message: Message, as_parts: bool) -> Message:
    """With its calls' arguments parsed, and its parts in the form that the format wants."""
    if "tool_calls" in message and message["role"] == "assistant":
        for function in (call["function"] for call in message["tool_calls"]):
            if isinstance(function["arguments"], str):
                function["arguments"] = json_object(function["arguments"])
                if function["arguments"] is None:
                    raise InputError("the arguments of an assistant's call must be a JSON object", "messages")
    parts: Any = message["content"]
    if isinstance(parts, str):
        return message
    if thoughts := [part["text"] for part in parts if part["type"] == "thinking"]:
        unordered = {"reasoning_content": "".join(thoughts)} | message
        message = {key: unordered[key] for key in MESSAGE_KEYS if key in unordered}
    texts = [part["text"] for part in parts if part["type"] == "text"]
    if as_parts:
        del message["content"]
    is_joined = not as_parts or (message["role"] == "tool" and len(texts) == len(parts))
    message["content"] = (
        " ".join(texts) if is_joined else [part for part in parts if part["type"] != "thinking"]
    )
    return message
