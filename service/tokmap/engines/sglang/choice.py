"""Which format a model's chats have, decided as SGLang decides it."""

import importlib
import re

from tokmap.chat.renderer import ChatModel
from tokmap.engines.options import ChatOptions
from tokmap.engines.sglang import loading, thinking
from tokmap.engines.sglang.readers.reader import Reader
from tokmap.errors import UnsupportedError
from tokmap.spec import ModelInfo

# By the --tool-call-parser that chooses it, the module under `readers` and its class.
_READERS = {
    None: ("jinja", "JinjaReader"),
    "deepseekv32": ("deepseek.v32", "V32Reader"),
    "deepseekv4": ("deepseek.v4", "V4Reader"),
    "deepseekv41": ("deepseek.v4", "V41Reader"),
}
# Architectures and model types for which SGLang has code, or rules, that tokmap lacks.
_OWN_CODE = re.compile(
    "KimiK3|ErgoForCausalLM|Inkling|Ernie5_5|ernie5_5_moe|MuseSpark|qwen4|gigachat4|minimax_m3_vl|nemotron_parse"
)
# Unless it is given a template, SGLang has a built-in one for these model types, and for these paths.
_BUILT_IN_TYPES = (
    *("internvl_chat", "deepseek_vl_v2", "multi_modality", "phi4mm", "minicpmo", "minicpmv", "moss_vl"),
    *("deepseek-ocr", "unlimited-ocr", "unlimited_ocr", "paddleocr_vl", "whisper"),
)
_BUILT_IN_PATHS = re.compile(
    r"\bpoints\b|moss.*vl|internvl|janus|vicuna|deepseek.*vl2|deepseek-ocr|unlimited|paddleocr|whisper"
    r"|llava-(v1\.5|v1\.6-(yi-)?34b|next-video-(7|34)b|onevision-qwen2)|minicpm-[vo](?!-4[._][67])|phi-4-multimodal",
    re.IGNORECASE,
)


def reader_of(model: ChatModel, options: ChatOptions) -> Reader:
    """Raises a TokmapError that says why, if the model's chats cannot be reproduced."""
    _check(model, options)
    module, name = _READERS[_parser_of_format(model.info, options)]
    reader: type[Reader] = getattr(importlib.import_module(f"tokmap.engines.sglang.readers.{module}"), name)
    return reader(model, options)


def _parser_of_format(info: ModelInfo, options: ChatOptions) -> str | None:
    architecture = "".join(info.architectures[:1])
    if options.tool_call_parser and options.tool_call_parser in _READERS:
        return options.tool_call_parser
    if info.model_type == "deepseek_v41" or "DeepseekV41" in architecture:
        return "deepseekv41"
    if "DeepseekV4" in architecture:
        return "deepseekv4"
    has_template = info.chat_templates or options.chat_template is not None
    return "deepseekv32" if "DeepseekV3" in architecture and not has_template else None


def _check(model: ChatModel, options: ChatOptions) -> None:
    info, parsers = model.info, (options.reasoning_parser, options.tool_call_parser)
    if "auto" in parsers:
        raise UnsupportedError("in place of the parser `auto`, give the name that SGLang's /model_info shows")
    if options.reasoning_parser not in (None, *thinking.PARSERS) or parsers[1] in ("kimi_k3", "muse"):
        named = " and ".join(repr(parser[:80]) for parser in parsers if parser)
        raise UnsupportedError(f"tokmap does not know how SGLang renders chats under the parser {named}")
    if options.tokenizer_mode not in ("auto", "hf", "mistral"):
        raise UnsupportedError("SGLang has no such --tokenizer-mode; its --tool-call-parser chooses a format")
    if loading.uses_mistral_common(model, options.tokenizer_mode):
        raise UnsupportedError(
            "SGLang renders this model's chats with mistral-common, which is not supported"
        )
    if own := _OWN_CODE.search(" ".join([*info.architectures[:1], info.model_type or ""])):
        raise UnsupportedError(f"SGLang has code of its own for the chats of {own[0]}, which tokmap lacks")
    if options.chat_template is None and (
        info.model_type in _BUILT_IN_TYPES or _BUILT_IN_PATHS.search((options.engine_model or "")[:1000])
    ):
        raise UnsupportedError(
            "for a model of this type or name SGLang has a built-in template, which tokmap lacks. "
            "If the engine has --chat-template, give tokmap that too"
        )
