"""The names of the files that a source may have."""

CONFIG_FILES = (
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)
PIPELINE_FILE = "tokenizer.json"
# Read only where there is no tokenizer.json.
VOCABULARY_FILES = (
    "*.model",
    "*.model.v[0-9]*",
    "*.tiktoken",
    "tekken*.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "tokenizer.bin",
)
# Their presence alone matters: engines render such a model's chats with Mistral's code, not with Jinja.
MISTRAL_FILES = ("tekken.json", "tokenizer.model.v[0-9]*")
