"""A model's maximum length, as vLLM 0.35 derives it."""

from typing import Any

from tokmap.sources.documents import usable_length
from tokmap.sources.locate import file_names
from tokmap.sources.transformers.config import Config
from tokmap.sources.transformers.names.model_types import DEFAULT_POSITIONS

Section = dict[str, Any]

_POSITIONS = "max_position_embeddings"
_KEYS = (
    *(_POSITIONS, "n_positions", "max_seq_len", "max_sequence_length", "seq_length"),
    *("max_target_positions", "max_seq_length", "seq_len"),
)
_TEXT_SECTIONS = ("thinker_config", "text_config", "llm_config", "language_config", "decoder")
_PRESUMED, _PRESUMED_FOR_MISTRAL = 2048, 128_000
# Under these kinds of RoPE the stated length is already the scaled one.
_SCALED = ("deepseek_llama_scaling", "deepseek_yarn", "llama3", "yarn")
_CAPS = {"EmbeddingGemma2Model": 8192, "Qwen3_5ForSlotDecision": 16384}
_GENERATING = ("ForCausalLM", "ForConditionalGeneration", "ChatModel", "LMHeadModel")
# These models number positions from the padding id up, so the first rows of their table hold no token.
_POSITIONS_AFTER_PADDING = {"camembert", "longformer", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl"}


def derive(config: Config, *, mistral_weights: bool = False) -> int | None:
    """Where no architecture is named for vLLM to run, nothing is presumed: the tokenizer's counts."""
    text = _text_section(config.model)
    if mistral_weights and (params := config.json(file_names.MISTRAL_CONFIG)):
        positions = usable_length(params.get(_POSITIONS) or text.get(_POSITIONS)) or _PRESUMED_FOR_MISTRAL
        return min(positions, usable_length(params.get("max_seq_len")) or positions)
    if length := usable_length(config.sentences.get("max_seq_length")):
        return length

    model_type = str(text.get("model_type") or config.model_type)
    if config.architectures and _POSITIONS not in text:
        text = text | {_POSITIONS: DEFAULT_POSITIONS.get(model_type)}
    limits = [usable_length(text.get(key)) for key in _KEYS]
    if stated := usable_length(text.get("model_max_length")):
        limits = [stated]
    pools = not any(name.endswith(_GENERATING) for name in config.architectures)
    if pools and config.model.get("position_embedding_type") == "absolute":
        limits.append(usable_length(config.settings.get("model_max_length")))
    # vLLM lets these positions be asked for, and then fails on them.
    if model_type in _POSITIONS_AFTER_PADDING and (count := usable_length(text.get(_POSITIONS))):
        limits.append(usable_length(count - 2))
    length = min(filter(None, limits), default=_PRESUMED if config.architectures else None)
    if length is None:
        return _of_tokenizer(config)

    factor = 1
    for kind, rope in _ropes(text):
        if kind in ("longrope", "su"):
            return usable_length(text.get("original_max_position_embeddings")) or length
        if kind not in _SCALED and "gemma3" not in model_type and isinstance(rope.get("factor"), int | float):
            factor = rope["factor"]
    caps = [_CAPS[name] for name in config.architectures[:1] if name in _CAPS]
    return usable_length(min([length * factor, *caps]))


def _of_tokenizer(config: Config) -> int | None:
    return usable_length(config.settings.get("model_max_length", config.settings.get("max_len")))


def _text_section(model: Section) -> Section:
    for name in _TEXT_SECTIONS:
        if isinstance(model.get(name), dict):
            model = model[name]
    return model


def _ropes(text: Section) -> list[tuple[object, Section]]:
    """The kind and parameters of each RoPE: one for the model, or one for each kind of layer."""
    stated = text.get("rope_scaling") or text.get("rope_parameters")
    if not isinstance(stated, dict):
        return []
    nested = [rope for rope in stated.values() if isinstance(rope, dict)]
    return [(rope.get("rope_type", rope.get("type")), rope) for rope in nested or [stated]]
