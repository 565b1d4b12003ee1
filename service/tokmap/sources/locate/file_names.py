"""The names of the files that a source may have."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

MODEL_CONFIG = "config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
TEMPLATE = "chat_template.jinja"
PROCESSOR_TEMPLATE = "chat_template.json"
TEMPLATE_FOLDER = "additional_chat_templates/"
GENERATION_CONFIG = "generation_config.json"
MISTRAL_CONFIG = "params.json"
# Searched for what differs between its revisions, and never run.
KIMI_CODE = "tokenization_kimi.py"
PROCESSOR_CONFIG = "processor_config.json"
PICTURE_CONFIG = "preprocessor_config.json"
# sentence-transformers' settings; vLLM reads the first that it finds.
SENTENCE_CONFIGS = tuple(
    f"sentence_{model}_config.json"
    for model in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
CONFIGS = (
    MODEL_CONFIG,
    TOKENIZER_CONFIG,
    SPECIAL_TOKENS,
    ADDED_TOKENS,
    TEMPLATE,
    PROCESSOR_TEMPLATE,
    f"{TEMPLATE_FOLDER}*.jinja",
    GENERATION_CONFIG,
    MISTRAL_CONFIG,
    KIMI_CODE,
    PROCESSOR_CONFIG,
    PICTURE_CONFIG,
    *SENTENCE_CONFIGS,
)

PIPELINE = "tokenizer.json"
TEKKEN = "tekken.json"
MODEL_SUFFIX = ".model"
MODEL = "tokenizer.model"
RANKS = "tiktoken.model"
SPM = "spm.model"
SPIECE = "spiece.model"
SENTENCEPIECE_BPE = "sentencepiece.bpe.model"
VOCAB = "vocab.json"
MERGES = "merges.txt"
WORD_LIST = "vocab.txt"
FLAT = "tokenizer.bin"
GGUF = ".gguf"
# Read only where there is no tokenizer.json.
VOCABULARIES = ("*.model", "*.model.v[0-9]*", "*.tiktoken", "tekken*.json", VOCAB, MERGES, WORD_LIST, FLAT)
# Where a folder has several, transformers reads the first of these, then the one that its class asks for.
PREFERRED = (PIPELINE, TEKKEN, MODEL, RANKS)
CUSTOMARY = (SPM, SPIECE, SENTENCEPIECE_BPE, VOCAB, WORD_LIST, FLAT)
# vLLM uses Mistral's own library where a model has one of these and such weights.
MISTRAL = (TEKKEN, f"{MODEL}.v[0-9]*")
MISTRAL_WEIGHTS = "consolidated*.safetensors"
WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "*.pt", "*.pth")

# The two halves of a GPT-2 style vocabulary, under their usual and their original names.
_HALVES = {VOCAB: MERGES, "encoder.json": "vocab.bpe"}
_PARTNERS = _HALVES | {merges: vocab for vocab, merges in _HALVES.items()}
# A source that ends in one of these is a file, and never a Hub id.
SUFFIXES = {".bin", ".json", MODEL_SUFFIX, ".tiktoken", ".tok", ".txt"}


def matches(path: str, patterns: Iterable[str]) -> bool:
    """A pattern's * does not stand for a slash."""
    return any(path.count("/") == pattern.count("/") and fnmatchcase(path, pattern) for pattern in patterns)


def read_from(names: Collection[str]) -> tuple[str, ...]:
    """The patterns of the files that are read from a folder with these names in it."""
    return *((PIPELINE,) if PIPELINE in names else VOCABULARIES), *CONFIGS


def mistral_version(name: str) -> int | None:
    """Only its name tells the version of Mistral's SentencePiece model."""
    found = re.search(r"\.model\.v([0-9]{1,4})(m[0-9]+)?$", name)
    return int(found[1]) if found else None


def is_customary(name: str) -> bool:
    """Whether a model's folder keeps its tokenizer under this name, so that the configs there are its own."""
    return name != FLAT and matches(name, (*PREFERRED, *CUSTOMARY, MERGES, *MISTRAL))


def partner(name: str) -> str | None:
    """The name of the other half, if this is one half of a GPT-2 style vocabulary."""
    return next(
        (name.removesuffix(end) + other for end, other in _PARTNERS.items() if name.endswith(end)), None
    )


def is_merges(name: str) -> bool:
    return name.endswith(tuple(_HALVES.values()))
