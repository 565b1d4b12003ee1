"""Chats for Ergo, whose format gets the messages' content as it was sent."""

from tokmap.chat.checks import required
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message
from tokmap.chat.renderers.ergo import ErgoRenderer
from tokmap.engines.engine import Api
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import messages
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.engines.vllm.readers.validation import has_iterators
from tokmap.errors import InputError, UnsupportedError

_ITERATED = ("system", "developer", "user", "assistant", "tool")
_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


class ErgoReader(Reader):
    format = ErgoRenderer
    has_offsets = False
    keeps_inline_system = True
    parses_arguments = True
    rewrites_messages = False
    used_up_parts = "lost"

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        if model.info.source_format != "sentencepiece" or model.info.architectures[:1] != ["ErgoForCausalLM"]:
            raise UnsupportedError(
                "Ergo's format needs a folder with its config.json and tokenizer.model, and no tokenizer.json"
            )
        super().__init__(model, options)

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        arguments = self.arguments(api, chat)
        checked = messages.rewritten(chat.messages, as_parts=False, knows_developer=True)
        turns = [_message(api, *both) for both in zip(chat.messages, checked, strict=True)]
        return Conversation(turns, arguments, chat.continue_final_message, untrusted)


def _message(api: Api, sent: Message, rewritten: Message) -> Message:
    content = sent.get("content") or ""
    # vLLM has read the messages once already, which uses up the lists that are iterators.
    is_lost = api != "responses" and sent["role"] in _ITERATED and has_iterators(sent, api)
    if not isinstance(content, str):
        texts = [*map(_text, content)]
        content = "" if is_lost else "".join(texts)
    if is_lost and api == "tokenize":
        rewritten.pop("tool_calls", None)
    return rewritten | {"content": content, "tool_call_id": sent.get("tool_call_id")}


def _text(part: object) -> str:
    if not isinstance(part, dict) or part.get("type") not in _TEXT_KEYS:
        raise InputError("Ergo's format takes only parts of text", "messages")
    return required(part.get(_TEXT_KEYS[part["type"]]), str, "messages: a part's text")
