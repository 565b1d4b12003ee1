"""What vLLM makes of a tokenizer's config: /tokenizer_info, and the spaces that decoding drops."""

from typing import Any

from tokmap.spec import ModelInfo

# What transformers' clean_up_tokenization_spaces closes up, in its order.
CLEAN_UPS = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


def published(info: ModelInfo, template: str | None) -> dict[str, Any]:
    """`template` is that of --chat-template."""
    config = {
        key: _token_strings(value)
        for key, value in info.tokenizer_config.items()
        if not key.endswith("_file")
    }
    config.update((f"{role}_token", token) for role, token in info.roles.items())
    config.setdefault("tokenizer_class", "TokenizersBackend")
    templates = info.chat_templates
    if template is not None:
        config["chat_template"] = templates.get(template, template)
    elif templates:
        config["chat_template"] = templates["default"] if list(templates) == ["default"] else templates
    return config


def cleans_up_spaces(info: ModelInfo, is_bpe: bool) -> bool:
    config = info.tokenizer_config
    forced = config.get("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output")
    return bool(config.get("clean_up_tokenization_spaces") and (forced or not is_bpe))


def cleaned_up(text: str) -> str:
    for spaced in CLEAN_UPS:
        text = text.replace(spaced, spaced.strip())
    return text


def _token_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return value.get("content") or {key: _token_strings(item) for key, item in value.items()}
    return list(map(_token_strings, value)) if isinstance(value, list) else value
