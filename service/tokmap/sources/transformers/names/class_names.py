"""Which tokenizer class vLLM, through transformers' AutoTokenizer, picks for a folder."""

from fnmatch import fnmatch

from tokmap.sources.transformers.classes import GENERIC
from tokmap.sources.transformers.config import Config
from tokmap.sources.transformers.names.model_types import EXISTING, REGISTERED

# Model types whose registered class is used even where the config names another.
OVERRULING = {
    "hyperclovax_vision_v2",
    "qwen2",
    "qwen3_5",
    "qwen3_5_moe",
    "qwen3_5_moe_text",
    "qwen4_exp",
    "siglip2",
}
ALIASES = {
    f"{alias}Tokenizer": f"{name}Tokenizer"
    for name, aliases in {
        "Bert": "DistilBert Electra LayoutLM Lxmert MobileBert SqueezeBert",
        "DPRQuestionEncoder": "DPRContextEncoder DPRReader",
        "Llama": "Phi3",
        "Roberta": "Bart LED Longformer Mvp",
    }.items()
    for alias in aliases.split()
}
# transformers takes the tokenizer.json of these Hub models as it is.
GENERIC_HUB_IDS = [
    *("allenai/dolma2-tokenizer", "google/umt5-small", "naver-clova-ix/donut-*", "stepfun-ai/step-3.7-*"),
    *("deepseek-ai/deepseek-coder-*", "deepseek-ai/deepseek-r1-distill-llama-*"),
    *("salesforce/blip2-flan-t5-*", "salesforce/blip2-opt-*", "salesforce/instructblip-flan-t5-*"),
]
# For these model types and architectures vLLM passes AutoTokenizer by.
_BYPASSING = {
    *("internlm2", "step3_vl", "step3p7", "step5", "step5_vl", "unlimited-ocr", "unlimited_ocr"),
    *("DeepseekV32ForCausalLM", "DeepseekV4ForCausalLM", "DeepseekV4ForConditionalGeneration"),
    "DeepseekV41ForCausalLM",
}


def class_name(config: Config) -> str | None:
    """None where the configs say nothing."""
    declared = config.settings.get("tokenizer_class") or config.model.get("tokenizer_class")
    registered = REGISTERED.get(config.model_type or "")
    if registered and (not declared or registered == GENERIC or config.model_type in OVERRULING):
        name = registered
    elif declared:
        name = str(declared).removesuffix("Fast")
    elif config.model_type:
        name = GENERIC
    else:
        return None
    return ALIASES.get(name, name if name in EXISTING else GENERIC)


def pipeline_class(config: Config, pipeline: bytes, hub_id: str | None) -> str:
    """The class that is given the tokenizer.json `pipeline`."""
    name = class_name(config) or GENERIC
    declared = config.settings.get("tokenizer_class") or config.model.get("tokenizer_class")
    if is_bypassed(config, hub_id) or (
        name == str(declared).removesuffix("Fast") == "LlamaTokenizer" and b'"ByteLevel"' in pipeline
    ):
        return GENERIC
    return name


def is_bypassed(config: Config, hub_id: str | None = None) -> bool:
    """Whether the generic class is used, whatever the configs name."""
    listed = any(fnmatch((hub_id or "").lower(), pattern) for pattern in GENERIC_HUB_IDS)
    # Qwen4's own class writes chats, and encodes a text as its tokenizer.json does.
    listed |= ".Qwen4Tokenizer" in str(custom_code(config))
    return listed or not _BYPASSING.isdisjoint([config.model_type, *config.architectures[:1]])


def custom_code(config: Config) -> object:
    """What the config names as the model's own Python tokenizer, if anything."""
    auto_map = config.settings.get("auto_map")
    return auto_map.get("AutoTokenizer") if isinstance(auto_map, dict) else auto_map
