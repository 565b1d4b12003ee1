"""The inference engines whose ids tokmap gives. Each has a folder, imported when a model needs it."""

import importlib

from tokmap.chat.renderer import ChatModel
from tokmap.engines.engine import Engine
from tokmap.engines.options import ENGINE_NAMES, TOKENIZER_MODES, ChatOptions
from tokmap.errors import InputError

# The class in each folder's `engine` module.
_CLASSES = {"vllm": "Vllm", "sglang": "Sglang", "llama_cpp": "LlamaCpp"}


def engine_class(name: str) -> type[Engine]:
    found: type[Engine] = getattr(importlib.import_module(f"tokmap.engines.{name}.engine"), _CLASSES[name])
    return found


def choose(model: ChatModel, options: ChatOptions, usual: str = "vllm", refusal: str | None = None) -> Engine:
    """The engine that the operator named; otherwise llama.cpp for a GGUF source, and `usual` for any other.

    `model` is the engine's pipeline of a compiled model. With `refusal`, every chat is refused so.
    """
    if options.engine is not None and options.engine not in ENGINE_NAMES:
        raise InputError(f"engine must be one of {', '.join(ENGINE_NAMES)}", "engine")
    if options.tokenizer_mode not in TOKENIZER_MODES:
        raise InputError(f"tokenizer_mode must be one of {', '.join(TOKENIZER_MODES)}", "tokenizer_mode")
    name = options.engine or usual
    if model.info.source_format == "gguf" and options.tokenizer_mode == "auto":
        if options.engine:
            refusal = (
                f"a GGUF source has llama.cpp's ids; for those of {name}, use the model's tokenizer folder"
            )
        else:
            name = "llama_cpp"
    return engine_class(name)(model, options, refusal)
