"""How many tokens each family of models gives a picture. A family's module is imported when used."""

import importlib
from collections.abc import Mapping
from typing import Any

from tokmap.chat.pictures.families.family import Family
from tokmap.chat.renderer import ChatModel

# By each family's module and class, the model_type values of its config.json.
_MODEL_TYPES = {
    "qwen.Qwen": "qwen2_vl qwen2_5_vl qwen3_vl qwen3_vl_moe qwen3_5 qwen3_5_moe qwen4_exp qwen4_moe",
    "gemma.Gemma3": "gemma3",
    "gemma.Gemma4": "gemma4 gemma4_unified",
    "glm.Glm4": "glm4v glm4v_moe glm_ocr",
    "glm.Glm5": "glm5_next",
    "kimi.Kimi": "kimi_k25",
    "llama.Llama4": "llama4",
    "minimax.MiniMax": "minimax_m3_vl",
    "mistral.Mistral3": "mistral3",
    "deepseek.DeepSeek": "deepseek_v41",
}
BY_MODEL_TYPE: dict[str | None, str] = {
    model_type: family for family, model_types in _MODEL_TYPES.items() for model_type in model_types.split()
}
# A model has this one by its chats' format, whatever its config.json says.
IN_MISTRAL_FORMAT = "mistral.Tekken"


def family_of(name: str, model: ChatModel, overrides: Mapping[str, Any]) -> Family:
    module, _, class_name = name.partition(".")
    family: type[Family] = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)
    return family(model, overrides)
