"""gpt-oss's format. Its conversations are lists of HarmonyMessage."""

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, Prompt, Renderer, Text
from tokmap.chat.renderers.harmony.messages import (
    ASSISTANT,
    CONTROL_IDS,
    MESSAGE,
    START,
    WORD_IDS,
    HarmonyMessage,
)
from tokmap.chat.tracing import marks
from tokmap.errors import UnsupportedError

_QUESTION = (WORD_IDS["user"],)


class HarmonyRenderer(Renderer):
    name = "harmony"

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        for token, token_id in (CONTROL_IDS | WORD_IDS).items():
            if model.token_to_id(token) != token_id:
                raise UnsupportedError(
                    "a gpt-oss model's chats are in the o200k_harmony vocabulary, "
                    f"and this tokenizer is another: {token} is not {token_id}"
                )

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        messages: list[HarmonyMessage] = conversation.messages
        answered = next((at for at in reversed(range(len(messages))) if messages[at].is_answer), 0)
        if conversation.report:
            prompt, conversation.report.messages = _marked(messages, answered)
            return prompt
        prompt = []
        for at, message in enumerate(messages):
            if at >= answered or not message.is_reasoning:
                texts = message.texts
                said = (Text(texts),) if isinstance(texts, str) else map(Text, texts)
                prompt += START, *message.header, MESSAGE, *said, message.end
        prompt += START, ASSISTANT
        return prompt


def _marked(messages: list[HarmonyMessage], answered: int) -> tuple[Prompt, list[Message]]:
    """The prompt with marks, and the turns that they count. The assistant's may be of several messages."""
    prompt: Prompt = []
    turns: list[Message] = []
    is_open = is_begun = False
    for at, message in enumerate(messages):
        texts, header = message.texts, message.header
        # Most of a long chat is a question or an answer, of one text.
        if type(texts) is str and (
            header == _QUESTION or (message.is_answer and header[0] == ASSISTANT and not is_open)
        ):
            is_open, mark = False, marks.turn(len(turns))
            if message.is_answer:
                prompt += (
                    mark,
                    START,
                    ASSISTANT,
                    marks.SAMPLED,
                    *header[1:],
                    MESSAGE,
                    Text(texts),
                    message.end,
                )
            else:
                prompt += mark, START, *header, MESSAGE, Text(texts), message.end
            turns.append({"role": "assistant" if message.is_answer else "user", "content": texts})
            continue
        role = message.role
        if not (message.is_preamble or (is_open and role == "assistant")):
            turns.append({"role": role, "content": texts})
            is_begun = False
        elif message.is_answer:
            turns[-1]["content"] = texts
        is_open = role == "assistant" and not message.is_answer
        if at < answered and message.is_reasoning:
            continue
        if role == "assistant" and not is_begun:
            # The model writes all that follows the author's name.
            author, *rest = header
            if isinstance(author, Text) and author.text != role:
                author, rest = Text(role), [Text(author.text.removeprefix(role)), *rest]
            prompt += marks.turn(len(turns) - 1), START, author, marks.SAMPLED, *rest, MESSAGE
            is_begun = True
        else:
            if role != "assistant":
                prompt.append(marks.OUTSIDE if message.is_preamble else marks.turn(len(turns) - 1))
            prompt += START, *header, MESSAGE
        prompt += (Text(texts), message.end) if isinstance(texts, str) else (*map(Text, texts), message.end)
    prompt += marks.OUTSIDE, START, ASSISTANT
    return prompt, turns
