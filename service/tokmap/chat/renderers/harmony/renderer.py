"""gpt-oss's format. Its conversations are lists of HarmonyMessage."""

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Prompt, Renderer, Text
from tokmap.chat.renderers.harmony.messages import (
    ASSISTANT,
    CONTROL_IDS,
    MESSAGE,
    START,
    WORD_IDS,
    HarmonyMessage,
)
from tokmap.errors import UnsupportedError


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
        prompt: Prompt = []
        for at, message in enumerate(messages):
            if at >= answered or not message.is_reasoning:
                texts = message.texts
                said = (Text(texts),) if isinstance(texts, str) else map(Text, texts)
                prompt += START, *message.header, MESSAGE, *said, message.end
        prompt += START, ASSISTANT
        return prompt
