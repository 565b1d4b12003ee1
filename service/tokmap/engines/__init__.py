"""The inference engines whose ids tokmap gives. Each has a folder, imported when a model needs it."""

import importlib
from typing import TYPE_CHECKING

from tokmap.chat.renderer import ChatModel
from tokmap.engines.engine import Engine
from tokmap.engines.options import ENGINE_NAMES, ChatOptions

if TYPE_CHECKING:
    from tokmap.engines.live import EngineServer

# The class in each folder's `engine` module.
_CLASSES = {"vllm": "Vllm", "sglang": "Sglang", "llama_cpp": "LlamaCpp"}


def engine_class(name: str) -> type[Engine]:
    found: type[Engine] = getattr(importlib.import_module(f"tokmap.engines.{name}.engine"), _CLASSES[name])
    return found


def server_class(owner: str | None) -> "type[EngineServer]":
    """For a running server, by the `owned_by` in its /v1/models. An unknown one is asked as vLLM is."""
    name = owner if owner in ENGINE_NAMES else "vllm"
    found: type[EngineServer] = importlib.import_module(f"tokmap.engines.{name}.live").Server
    return found


def choose(model: ChatModel, options: ChatOptions, usual: str = "vllm", refusal: str | None = None) -> Engine:
    """The engine that the operator named; otherwise llama.cpp for a GGUF source, and `usual` for any other.

    `model` is the engine's pipeline of a compiled model. With `refusal`, every chat is refused so.
    """
    name = options.engine or usual
    if model.info.source_format == "gguf" and options.tokenizer_mode == "auto":
        if options.engine:
            refusal = (
                f"a GGUF source has llama.cpp's ids; for those of {name}, use the model's tokenizer folder"
            )
        else:
            name = "llama_cpp"
    return engine_class(name)(model, options, refusal)
