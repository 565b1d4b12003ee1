"""SGLang's Python server, as of 1.0.1."""

import contextlib
import re
from typing import TYPE_CHECKING

from tokmap.chat.checks import array, required
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, Prompt, Renderer
from tokmap.engines.engine import Amendments, Api, Cut, Engine, Lengths, Request, TooLong
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.sglang import anthropic, choice, loading, responses, thinking, tools
from tokmap.engines.sglang.chats import Completion, completion_of
from tokmap.engines.sglang.readers.reader import FramedRenderer, Reader, framed
from tokmap.engines.sglang.schemas import TokenizeChat
from tokmap.errors import InputError, TokmapError, UnsupportedError

if TYPE_CHECKING:
    from tokmap.format.spec_sections import Components

# The scheduler keeps this many of the context's tokens from any prompt.
_RESERVED = 6
_PICTURE_MARKER = re.compile(r"(\[IMG(?:_BREAK|_END)?\])")


class Sglang(Engine):
    name = "sglang"
    has_offsets = False
    unknown_fields = (
        "add_generation_prompt",
        "add_special_tokens",
        "kv_transfer_params",
        "suffix",
        "budget_tokens",
    )

    def __init__(self, model: ChatModel, options: ChatOptions, refusal: str | None = None) -> None:
        super().__init__(model, options, refusal)
        self.renderer, self.cuts_unasked = Renderer(model), options.allow_auto_truncate
        self._has_mistral_common = loading.uses_mistral_common(model, options.tokenizer_mode)
        if refusal is None:
            try:
                self.reader: Reader = choice.reader_of(model, options)
                self.renderer = FramedRenderer(self.reader.format(model))
            except TokmapError as error:
                self.refusal = str(error)

    @staticmethod
    def tokenizer_mode(model: ChatModel, given: str) -> str:
        return "mistral" if loading.uses_mistral_common(model, given) else "hf"

    @staticmethod
    def amendments(file: "Components", rebuilt: "Components") -> Amendments | None:
        return loading.amendments(file, rebuilt)

    def warm_up(self) -> None:
        with contextlib.suppress(TokmapError):
            self.conversation("chat", Chat(messages=[{"role": "user", "content": ""}]))

    def conversation(
        self, api: Api, request: Request, untrusted: bool = False, budget: Budget | None = None
    ) -> Conversation:
        if self.refusal:
            raise UnsupportedError(self.refusal)
        reader = self.reader
        if isinstance(request, Chat):
            completion = completion_of(request, twice=api == "tokenize")
            if (
                isinstance(request, TokenizeChat)
                and completion.opens_turn is not None
                and not self.renderer.runs_templates
            ):
                raise InputError(
                    "SGLang takes add_generation_prompt only for a template", "add_generation_prompt"
                )
            tools.check_and_mend(completion, budget)
        elif isinstance(request, MessagesRequest):
            completion = anthropic.convert(request, reader, budget)
            # SGLang's route for counting leaves this step out.
            if api == "messages":
                tools.check_and_mend(completion, budget)
        elif isinstance(converted := responses.convert(request, reader, budget), Conversation):
            return converted
        else:
            completion = converted
        is_constrained = (completion.response_format or {}).get("type", "text") != "text"
        if is_constrained and completion.tool_choice in (None, "required") and api != "tokenize":
            raise InputError("a tool_choice that forces a call excludes a response_format", "tool_choice")
        self._settle_variables(completion)
        if isinstance(request, Chat) and request.input_ids is not None:
            return self._given(request.input_ids, untrusted)
        made = reader.read(completion, untrusted, budget)
        # For a model that can take pictures, the prompt is decoded and then encoded as any text is.
        if reader.is_multimodal and api != "tokenize" and self.renderer.runs_templates:
            made.before, made.after = [*reader.ends[0], *made.before], [*made.after, *reader.ends[1]]
        return made

    def simple_conversation(self, messages: list[Message], budget: Budget | None) -> Conversation:
        short = None if self.refusal else self.reader.read_simple(messages)
        return short or super().simple_conversation(messages, budget)

    def completion_prompt(self, text: str) -> Prompt:
        """mistral-common reads no typed control token, but SGLang makes it read those of a picture."""
        if not self._has_mistral_common or "[IMG" not in text:
            return [text]
        unknown = self.model.token_to_id("<unk>") or 0
        return [
            self.model.token_to_id(piece) or unknown if at % 2 else piece
            for at, piece in enumerate(_PICTURE_MARKER.split(text))
            if piece
        ]

    def cut(self, api: Api | None, lengths: Lengths) -> Cut | None:
        most = self.options.max_model_len
        is_cut = most and self.cuts_unasked and api != "tokenize"
        return Cut(most - _RESERVED, "right") if most and is_cut else Cut(None, None)

    def output_length(self, api: Api | None, lengths: Lengths, prompt_length: int) -> int | None:
        most, wanted = self.options.max_model_len, lengths.max_tokens
        if not prompt_length:
            raise InputError("The prompt has no tokens", "prompt")
        if wanted is not None and wanted < (api is None):
            raise InputError(f"max_tokens is too small: {wanted}", lengths.max_tokens_param)
        if not most:
            return wanted
        room = most - prompt_length
        if room < _RESERVED:
            message = (
                f"This model's maximum context length is {most} tokens, and a prompt's {most - _RESERVED}"
            )
            raise TooLong(message, "input_tokens")
        if wanted is not None and wanted > room and not self.cuts_unasked:
            message = (
                f"This model's maximum context length is {most} tokens, which leaves {room} for the output"
            )
            raise TooLong(message, lengths.max_tokens_param)
        return room if wanted is None else min(wanted, room)

    def _given(self, ids: object, untrusted: bool) -> Conversation:
        """A request's own `input_ids` take the place of its messages."""
        checked = [required(each, int, "input_ids") for each in array(ids, "input_ids")]
        if untrusted or not checked or any(self.model.id_to_token(each) is None for each in checked):
            raise InputError("input_ids must be ids of this model, in a chat that is trusted", "input_ids")
        return framed(None, checked)

    def _settle_variables(self, completion: Completion) -> None:
        """The request's effort and variables, then the server's defaults."""
        options, kwargs, traits = self.options, completion.kwargs, self.reader.traits
        defaults, switch = options.default_chat_template_kwargs, traits and traits.thinking
        is_own = "chat_template" in kwargs and kwargs["chat_template"] != defaults.get("chat_template", ...)
        if is_own and not options.trust_request_chat_template:
            raise InputError("a request's chat_template needs --trust-request-chat-template", "chat_template")
        is_hunyuan = switch == options.reasoning_parser == "hunyuan"
        if not is_hunyuan and "reasoning_effort" in kwargs:
            effort = kwargs["reasoning_effort"]
            if effort is None and switch == "mistral":
                raise UnsupportedError(
                    "with SGLang, a null reasoning_effort is not supported for this template"
                )
            if effort == "none" and self.model.info.model_type == "gpt_oss":
                raise InputError("gpt-oss has no reasoning effort `none`", "reasoning_effort")
            if effort is None:
                del kwargs["reasoning_effort"]
            else:
                completion.effort = effort
        completion.kwargs = kwargs = {**defaults, **kwargs}
        if completion.effort is None:
            completion.effort = kwargs.get("reasoning_effort")
        if is_hunyuan:
            thinking.settle_hunyuan(completion)
