"""What a multimodal model's processor adds to its tokenizer."""

from typing import Any

from tokmap.sources.documents import checked
from tokmap.sources.locate import file_names
from tokmap.sources.transformers.config import Config
from tokmap.spec import ModelInfo


def describe(config: Config, info: ModelInfo) -> None:
    info.processor = config.json(file_names.PROCESSOR_CONFIG)
    if pictures := config.json(file_names.PICTURE_CONFIG):
        info.processor.setdefault("image_processor", pictures)
    if "vision_config" in config.model:
        info.vision = {
            key: value for key, value in sorted(config.model.items()) if not isinstance(value, dict | list)
        } | {"vision_config": config.model["vision_config"]}

    inline = info.processor.pop("chat_template", None)
    template = config.json(file_names.PROCESSOR_TEMPLATE).get("chat_template")
    if template is None and file_names.TEMPLATE not in config.files:
        template = inline
    if isinstance(template, dict):
        template = template.get("default")
    if _has_processor(config, info.processor) and template != info.chat_templates.get("default"):
        info.processor_template = checked(str | None, template, "the processor's chat_template")


def _has_processor(config: Config, processor: dict[str, Any]) -> bool:
    """A text model cut from a multimodal one may keep a chat_template.json that nothing reads."""
    named = "processor_class" in config.settings or "processor_class" in config.model
    parts = {"vision_config", "audio_config", "thinker_config"} & config.model.keys()
    return bool(processor or named or parts or not config.model)
