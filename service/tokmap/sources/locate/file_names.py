"""The names of the files that a source may have."""

MODEL_CONFIG = "config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
TEMPLATE = "chat_template.jinja"
PROCESSOR_TEMPLATE = "chat_template.json"
TEMPLATE_FOLDER = "additional_chat_templates/"
CONFIGS = (
    MODEL_CONFIG,
    TOKENIZER_CONFIG,
    SPECIAL_TOKENS,
    ADDED_TOKENS,
    TEMPLATE,
    PROCESSOR_TEMPLATE,
    f"{TEMPLATE_FOLDER}*.jinja",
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
# Read only where there is no tokenizer.json.
VOCABULARIES = ("*.model", "*.model.v[0-9]*", "*.tiktoken", "tekken*.json", VOCAB, MERGES, WORD_LIST, FLAT)
# Where a folder has several, transformers reads the first of these, then the one that its class asks for.
PREFERRED = (PIPELINE, TEKKEN, MODEL, RANKS)
CUSTOMARY = (SPM, SPIECE, SENTENCEPIECE_BPE, VOCAB, WORD_LIST, FLAT)
# Their presence alone matters: engines render such a model's chats with Mistral's code, not with Jinja.
MISTRAL = (TEKKEN, f"{MODEL}.v[0-9]*")

# The two halves of a GPT-2 style vocabulary, under their usual and their original names.
_HALVES = {VOCAB: MERGES, "encoder.json": "vocab.bpe"}
PARTNERS = _HALVES | {merges: vocab for vocab, merges in _HALVES.items()}
# A source that ends in one of these is a file, and never a Hub id.
SUFFIXES = {".bin", ".json", MODEL_SUFFIX, ".tiktoken", ".tok", ".txt"}


def is_merges(name: str) -> bool:
    return name.endswith(tuple(_HALVES.values()))
