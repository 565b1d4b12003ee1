"""Which tokenizer class transformers 5.27's AutoTokenizer picks for a folder."""

from tokmap.sources.transformers.classes import GENERIC
from tokmap.sources.transformers.config import Config

# The class registered for each model type, for the classes that tokmap reproduces.
_MODEL_TYPES = {
    GENERIC: """
        EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 ernie4_5_moe
        flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image glmasr got_ocr2 gpt_bigcode
        gradium_phonon_tts granite granitemoe granitemoehybrid granitemoeshared h2ovl_chat hyperclovax
        hyperclovax_vlm internlm2 internlm3 iquestcoder jamba kimi_k25 kimi_linear kosmos-2 llava llava_next
        mimo_v2_flash minicpm3 minicpm_ocr minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3
        mistral mistral3 mistral_large4 mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm
        nemotron nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl pegasus_x
        persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm step3_vl umt5 vipllava
        voxtral voxtral_realtime xlm-roberta-xl
    """,
    "AlbertTokenizer": "albert yoso",
    "BertTokenizer": """
        align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git grounding-dino
        layoutlm megatron-bert mm-grounding-dino nezha nomic_bert qdqbert realm retribert squeezebert tvp
        vilt visual_bert
    """,
    "CamembertTokenizer": "camembert",
    "DebertaTokenizer": "deberta",
    "DebertaV2Tokenizer": "deberta-v2",
    "GemmaTokenizer": """
        diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma shieldgemma2
        t5gemma zaya
    """,
    "GPT2Tokenizer": """
        blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip instructblipvideo
        jais2 opt phi starcoder2
    """,
    "GPTNeoXTokenizer": "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
    "LlamaTokenizer": "idefics idefics2",
    "MPNetTokenizer": "mpnet",
    "Qwen2Tokenizer": """
        audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl lighton_ocr
        llava_onevision1_5 moss_transcribe_diarize ovis2 qianfan_ocr qwen2 qwen2_5_omni qwen2_5_vl
        qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe qwen3_next qwen3_omni_moe qwen3_vl
        qwen3_vl_moe vibevoice
    """,
    "RobertaTokenizer": """
        bart bridgetower clap data2vec-text ibert lilt longformer mega mra roberta roberta-prelayernorm
    """,
    "T5Tokenizer": "mt5 musicgen musicgen_melody switch_transformers t5",
    "XLMRobertaTokenizer": "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod",
    "MobileBertTokenizer": "mobilebert",
}
REGISTERED = {model_type: name for name, types in _MODEL_TYPES.items() for model_type in types.split()}
# Model types whose registered class is used even where the config names another.
OVERRULING = {
    "hyperclovax_vision_v2": "GPT2Tokenizer",
    "qwen2": "Qwen2Tokenizer",
    "siglip2": "Siglip2Tokenizer",
} | dict.fromkeys(("qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen4_exp"), "Qwen3_5Tokenizer")
# Common model types with no registered class.
UNREGISTERED = {"bloom", "deepseek_v3", "falcon", "gpt_oss", "llama", "llama4", "smollm3"}
ALIASES = (
    dict.fromkeys(
        (f"{name}Tokenizer" for name in ("ConvBert", "DistilBert", "Electra", "MobileBert", "SqueezeBert")),
        "BertTokenizer",
    )
    | dict.fromkeys(("BartTokenizer", "LEDTokenizer", "LongformerTokenizer"), "RobertaTokenizer")
    | dict.fromkeys(("PreTrainedTokenizer", "LLaMATokenizer"), GENERIC)
)


def class_name(config: Config) -> str | None:
    """None where the configs say nothing. For a model type that is not listed, a phrase that names it."""
    model_type = config.model_type or ""
    declared = config.settings.get("tokenizer_class") or config.model.get("tokenizer_class")
    registered = OVERRULING.get(model_type) or REGISTERED.get(model_type)
    if registered and (not declared or registered == GENERIC or model_type in OVERRULING):
        name = registered
    elif declared:
        name = str(declared).removesuffix("Fast")
    elif model_type:
        name = GENERIC if model_type in UNREGISTERED else f"of model type {model_type}"
    else:
        return None
    return ALIASES.get(name, name)


def custom_code(config: Config) -> object:
    """What the config names as the model's own Python tokenizer, if anything."""
    auto_map = config.settings.get("auto_map")
    return auto_map.get("AutoTokenizer") if isinstance(auto_map, dict) else auto_map
