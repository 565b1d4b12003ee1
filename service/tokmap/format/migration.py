"""Brings the settings that an earlier release wrote into today's form. Nothing else knows those releases."""

from typing import Any

from tokmap.spec import NOT_STORED


def upgrade(info: dict[str, Any], *, has_engine_pipeline: bool) -> None:
    """Changes `info`, the JSON object of that name in a file's settings."""
    if info.get("engine") is None:
        _from_first_release(info)
    if "options" not in info:
        _from_second_release(info, has_engine_pipeline)


def _from_first_release(info: dict[str, Any]) -> None:
    """It stored only the file's pipeline, and of Mistral's own tokenizer file only that there was one."""
    config = info.get("tokenizer_config", {})
    had_mistral_file = bool(config.pop("mistral_format", False))
    had_configs = config or info.get("model_type")
    info["engine"] = {"refusal": NOT_STORED} if had_configs else {}
    if had_mistral_file or info.get("source_format") == "tekken":
        refusal = "the file lacks Mistral's own tokenizer; compile it again from the model's folder or Hub id"
        info["mistral"] = {"version": 0, "weights": had_mistral_file, "refusal": refusal}


def _from_second_release(info: dict[str, Any], has_engine_pipeline: bool) -> None:
    """It did not record the options of `compile`, and kept no engine's pipeline for a flat source."""
    # These formats take options that cannot be told from the result. For the others there is only the length.
    takes_more = info.get("source_format") in ("tiktoken", "flat")
    info["options"] = None if takes_more else {"max_length": info.get("max_length")}
    engine = info["engine"]
    if engine.get("differences") and not engine.get("refusal") and not has_engine_pipeline:
        engine["refusal"] = NOT_STORED
