"""The settings that change a model's ids. Each is a flag of `tokmap serve`, described only here."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from tokmap.engines.requests.chat import ReasoningEffort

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


def flag(description: str, **option: Any) -> Meta:
    """Makes a field a flag of the command line. `option` goes to its parser."""
    return Meta(description=description, extra=option)


class ChatOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_model_len: Annotated[
        Annotated[int, Meta(ge=1)] | None, flag("Maximum length in tokens, in place of the model's.")
    ] = None
    ids_of: Annotated[
        Literal["file", "engine"] | None,
        flag("Give every route the ids of tokenizer.json, or those of the engine's rebuilt pipeline."),
    ] = None
    engine: Annotated[
        EngineName | None,
        flag(
            "The engine that runs the model, whose ids every chat route then gives.",
            show_default="each route's own",
        ),
    ] = None
    tokenizer_mode: Annotated[TokenizerMode, flag("The engine's --tokenizer-mode.")] = "auto"
    engine_model: Annotated[
        str | None, flag("The engine's --model, which enters a picture's hash.", show_default="the Hub id")
    ] = None
    # On the command line a path; from then on the template's source.
    chat_template: Annotated[
        str | None, flag("Use this template: a file, inline Jinja, or a stored template's name.")
    ] = None
    chat_template_content_format: Annotated[
        Literal["auto", "string", "openai"],
        flag("Give templates a message's content as a string or as parts."),
    ] = "auto"
    default_chat_template_kwargs: Annotated[
        dict[str, Any], flag("Template variables that a request may override.", metavar="JSON")
    ] = {}
    mm_processor_kwargs: Annotated[
        dict[str, Any],
        flag("The engine's flag of this name, which changes pictures' sizes.", metavar="JSON"),
    ] = {}
    media_io_kwargs: Annotated[
        dict[str, dict[str, Any]],
        flag("The engine's flag of this name, which enters pictures' hashes.", metavar="JSON"),
    ] = {}
    trust_request_chat_template: Annotated[bool, flag("Let requests bring their own template.")] = False
    reasoning_parser: Annotated[
        str | None, flag("SGLang's flag, which decides how `thinking` is rendered.", metavar="NAME")
    ] = None
    tool_call_parser: Annotated[
        str | None, flag("SGLang's flag, which can choose one of DeepSeek's formats.", metavar="NAME")
    ] = None
    allow_auto_truncate: Annotated[bool, flag("SGLang's flag: cut a prompt that is too long.")] = False
    exclude_tools_when_tool_choice_none: Annotated[
        bool, flag("Leave tools out of the prompt when tool_choice is none.")
    ] = False
    reasoning_effort_map: Annotated[
        dict[ReasoningEffort, str], flag("What each of a request's efforts becomes.", metavar="JSON")
    ] = {}
    anthropic_disabled_thinking_effort: Annotated[
        DisabledEffort, flag("The effort of a Messages request that turns thinking off.")
    ] = "auto"
    enable_prompt_token_ids: Annotated[
        bool, flag("Take kv_transfer_params.prompt_token_ids for a chat's ids, as a decode pod does.")
    ] = False
