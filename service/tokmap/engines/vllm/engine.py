"""vLLM's Python server."""

from typing import get_args

from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message
from tokmap.engines.engine import Api, Cut, Engine, Lengths, Request, TooLong
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat, ReasoningEffort
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.vllm import anthropic, choice, responses
from tokmap.engines.vllm.probes import Probes
from tokmap.engines.vllm.readers.reader import Reader, Refusal
from tokmap.errors import InputError

_EFFORTS = get_args(ReasoningEffort)


class Vllm(Engine):
    name = "vllm"

    def __init__(self, model: ChatModel, options: ChatOptions, refusal: str | None = None) -> None:
        self.reader = reader = Refusal(model, options, refusal) if refusal else self.choose(model, options)
        super().__init__(model, options, reader.refusal)
        self.renderer, self.makes_text, self.has_offsets = (
            reader.renderer,
            reader.makes_text,
            reader.has_offsets,
        )
        self._probes = Probes(reader)

    def choose(self, model: ChatModel, options: ChatOptions) -> Reader:
        return choice.reader_of(model, options)

    def unchecked(self) -> str | None:
        return choice.unchecked(self.reader)

    def warm_up(self) -> None:
        self.reader.warm_up()

    def conversation(
        self, api: Api, request: Request, untrusted: bool = False, budget: Budget | None = None
    ) -> Conversation:
        reader = self.reader
        if isinstance(request, Chat):
            chat = self._as_counted(request) if api == "tokenize" else request
        elif isinstance(request, MessagesRequest):
            chat, api = anthropic.convert(request, reader, self._probes, budget), "messages"
        elif isinstance(converted := responses.convert(request, reader), Conversation):
            return converted
        else:
            chat = converted
        if chat.reasoning_effort is not None and chat.reasoning_effort not in _EFFORTS:
            raise InputError(f"reasoning_effort must be one of {', '.join(_EFFORTS)}", "reasoning_effort")
        conversation = reader.read(api, chat, untrusted, budget)
        conversation.pictures = reader.find_pictures(chat)
        return conversation

    def simple_conversation(self, messages: list[Message], budget: Budget | None) -> Conversation:
        return self.reader.read_simple(messages, budget)

    def simple_messages(self, request: MessagesRequest) -> list[Message] | None:
        return anthropic.simple_messages(request)

    def cut(self, api: Api | None, lengths: Lengths) -> Cut | None:
        if not self._truncates(api):
            return None
        most, keep = self.options.max_model_len, lengths.truncate
        if most and (length := lengths.max_tokens or 0) > most:
            raise _past_maximum(lengths.max_tokens_param, length, most)
        if most and keep and keep > most:
            raise _past_maximum("truncate_prompt_tokens", keep, most)
        if keep == -1:
            keep = most and most - (lengths.max_tokens != 0)
        return Cut(keep, lengths.truncation_side, spares_added=True)

    def output_length(self, api: Api | None, lengths: Lengths, prompt_length: int) -> int | None:
        most, wanted, keep = self.options.max_model_len, lengths.max_tokens, lengths.truncate
        # vLLM counts a prompt as cut even where it gives all of it.
        if keep is not None and keep >= 0 and not self._truncates(api):
            prompt_length = min(prompt_length, keep)
        if not prompt_length:
            raise InputError("No token_ids rendered")
        if most and prompt_length > most:
            message = f"This model's maximum context length is {most} tokens, but the prompt has more"
            raise TooLong(message, "input_tokens")
        if wanted is None:
            wanted = self.model.info.generation.get("max_new_tokens")
        elif wanted < 1:
            if lengths.echoes:
                return 1
            raise InputError(f"max_tokens must be at least 1, got {wanted}", "max_tokens")
        if not most:
            return wanted
        if prompt_length == most:
            message = (
                f"The prompt fills this model's maximum context length of {most} tokens, leaving no output"
            )
            raise TooLong(message, "max_tokens")
        room = most - prompt_length
        return room if wanted is None or wanted > room else wanted

    def picture_hashes(self, pictures: Pictures) -> dict[str, list[str]]:
        from tokmap.engines.vllm.pictures import hashes

        return hashes.by_modality(pictures, self.model.info, self.options)

    def _truncates(self, api: Api | None) -> bool:
        return self.reader.truncates_chats or api is None or api == "responses"

    def _as_counted(self, chat: Chat) -> Chat:
        """/tokenize reads a few things differently from the chat routes."""
        chat.tool_choice = None
        if self.reader.rewrites_messages:
            for message in chat.messages:
                message.pop("reasoning_content", None)
        return chat


def _past_maximum(param: str, length: int, most: int) -> InputError:
    return InputError(f"{param}={length} cannot be greater than max_model_len={most}", param)
