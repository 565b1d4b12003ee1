"""The settings of a vLLM server that change a chat's prompt."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

# vLLM's values. `choice` says which of them have a format here.
TokenizerMode = Literal[
    "auto", "hf", "mistral", "deepseek_v32", "deepseek_v4", "deepseek_v41", "glm5_next",
    "alpamayo2_super", "cohere", "hy_v4", "inkling", "kimi_audio", "kimi_k3",
]  # fmt: skip
TOKENIZER_MODES = get_args(TokenizerMode)


@dataclass(frozen=True)
class ChatOptions:
    # Jinja source, or the name of one of the model's templates.
    template: str | None = None
    default_kwargs: Mapping[str, Any] = field(default_factory=dict)
    content_format: Literal["auto", "string", "openai"] = "auto"
    trust_request_template: bool = False
    exclude_tools_when_tool_choice_none: bool = False
    tokenizer_mode: str = "auto"
    # The engine's own --model argument.
    engine_model: str = ""

    @property
    def mode(self) -> str:
        """Whoever gives a template and no mode says that their engine uses that template."""
        return "hf" if self.tokenizer_mode == "auto" and self.template is not None else self.tokenizer_mode
