"""The settings of an engine's server that change a chat's prompt, or its length."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from tokmap.errors import InputError

EngineName = Literal["vllm", "sglang"]
ENGINE_NAMES = get_args(EngineName)
# vLLM's values. Its `choice` module says which of them have a format here.
TokenizerMode = Literal[
    "auto", "hf", "mistral", "deepseek_v32", "deepseek_v4", "deepseek_v41", "glm5_next",
    "ergo", "qwen4",
    "alpamayo2_super", "cohere", "hy_v4", "inkling", "kimi_audio", "kimi_k3",
]  # fmt: skip
TOKENIZER_MODES = get_args(TokenizerMode)
DisabledEffort = Literal["auto", "none", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class ChatOptions:
    # Jinja source, or the name of one of the model's templates.
    template: str | None = None
    default_kwargs: Mapping[str, Any] = field(default_factory=dict)
    content_format: Literal["auto", "string", "openai"] = "auto"
    trust_request_template: bool = False
    exclude_tools_when_tool_choice_none: bool = False
    reasoning_effort_map: Mapping[Any, str] = field(default_factory=dict)
    anthropic_disabled_thinking_effort: DisabledEffort = "auto"
    tokenizer_mode: str = "auto"
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None
    allow_auto_truncate: bool = False
    # The engine's own --model argument.
    engine_model: str = ""
    # These two change only pictures: their numbers of tokens, and their hashes.
    mm_processor_kwargs: Mapping[str, Any] = field(default_factory=dict)
    media_io_kwargs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # The one that runs the model. Without it, each protocol follows its own.
    engine: str | None = None
    max_length: int | None = None

    def __post_init__(self) -> None:
        if self.engine is not None and self.engine not in ENGINE_NAMES:
            raise InputError(f"engine must be one of {', '.join(ENGINE_NAMES)}", "engine")
        if self.tokenizer_mode not in TOKENIZER_MODES:
            raise InputError(f"tokenizer_mode must be one of {', '.join(TOKENIZER_MODES)}", "tokenizer_mode")
