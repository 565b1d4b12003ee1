"""Where vLLM finds the pictures of a chat, and where it puts them in a message's text."""

from collections.abc import Mapping
from typing import Any

from tokmap.chat.checks import required
from tokmap.chat.pictures import UnsupportedPart, is_picture
from tokmap.chat.pictures.families import BY_MODEL_TYPE
from tokmap.chat.renderer import OverLimit, PictureSource
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.errors import InputError
from tokmap.spec import ModelInfo

MOST_PICTURES = 999

# By family, what stands for a picture when a template takes content as one string.
_PLACEHOLDERS = {
    "qwen.Qwen": "<|vision_start|><|image_pad|><|vision_end|>",
    "gemma.Gemma3": "<start_of_image>",
    **dict.fromkeys(("gemma.Gemma4", "llama.Llama4"), "<|image|>"),
    **dict.fromkeys(("glm.Glm4", "glm.Glm5"), "<|begin_of_image|><|image|><|end_of_image|>"),
    "kimi.Kimi": "<|media_begin|>image<|media_content|><|media_pad|><|media_end|>",
    "minimax.MiniMax": "]<]image[>[",
    "deepseek.DeepSeek": "<｜deepseek_image｜>",
    "mistral.Mistral3": "[IMG]",
}
# vLLM does not write this one, so the text has to.
_LEFT_TO_THE_TEXT = "[IMG]"
# What --mm-processor-kwargs may say about other media, or about pixels' values.
_WITHOUT_EFFECT = frozenset(
    {"videos_kwargs", "audio_kwargs", "fps", "num_frames", "min_frames", "max_frames", "do_sample_frames"}
    | {"do_normalize", "do_rescale", "image_mean", "image_std", "resample", "use_fast", "device"}
)
_MIB = 1 << 20


def placeholder(info: ModelInfo) -> str | None:
    """What stands for a picture in content that is one string. None if the model's pictures are unknown."""
    return _PLACEHOLDERS.get(BY_MODEL_TYPE.get(info.model_type, ""))


def in_text(text: str, placeholder: str, count: int, param: str) -> str:
    """vLLM puts the pictures that a message's text does not place itself before that text."""
    if placeholder == _LEFT_TO_THE_TEXT:
        return text
    missing = count - text.count(placeholder)
    if missing < 0:
        raise InputError(f"{param} has {placeholder} more often than it has pictures", param)
    return "\n".join([placeholder] * missing + ([text] if text else []))


def find(chat: Chat, family: str | None, options: ChatOptions) -> list[PictureSource]:
    """The pictures of a chat that has been read, which refuses them for a model of no known family."""
    if family is None:
        return []
    parts = [
        (part, f"messages[{index}].content[{place}]")
        for index, message in enumerate(chat.messages)
        if isinstance(content := message.get("content"), (list, tuple))
        for place, part in enumerate(content)
        if isinstance(part, dict) and is_picture(part)
    ]
    if not parts:
        return []
    if len(parts) > MOST_PICTURES:
        raise OverLimit(f"The chat has {len(parts)} pictures; the limit is {MOST_PICTURES}", "messages")
    if chat.mm_processor_kwargs or chat.media_io_kwargs:
        raise UnsupportedPart(
            "Pictures are not supported with a request's own mm_processor_kwargs or media_io_kwargs; "
            "give them as the server's flags"
        )
    overrides, most_bytes = _overrides(options.mm_processor_kwargs), _most_bytes(options)
    return [
        PictureSource(_url(part, most_bytes, param), part.get("uuid"), param, family, overrides)
        for part, param in parts
    ]


def loading_options(options: ChatOptions) -> Mapping[str, Any]:
    """What --media-io-kwargs says about pictures."""
    given = options.media_io_kwargs.get("image") or {}
    if given.get("image_mode", "RGB") not in ("RGB", None):
        raise UnsupportedPart("Pictures are supported only with an image_mode of RGB or null")
    return given


def _overrides(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """What --mm-processor-kwargs says about pictures' sizes. Those under images_kwargs outrank the others."""
    given = dict(kwargs)
    if isinstance(given.get("images_kwargs"), dict):
        given |= given.pop("images_kwargs")
    return {name: value for name, value in given.items() if name not in _WITHOUT_EFFECT}


def _most_bytes(options: ChatOptions) -> float | None:
    megabytes = loading_options(options).get("max_filesize_mb")
    return megabytes * _MIB if isinstance(megabytes, int | float) and megabytes > 0 else None


def _url(part: dict[str, Any], most_bytes: float | None, param: str) -> str:
    given = part.get("image_url")
    url = given.get("url") if isinstance(given, dict) else given
    if url is None:
        raise UnsupportedPart(f"{param} must hold its picture as a data: URL: tokmap keeps no files")
    if required(url, str, f"{param}.image_url")[:5].lower() != "data:":
        raise UnsupportedPart(f"{param} must hold its picture as a data: URL: tokmap never fetches a URL")
    if most_bytes and (len(url) - url.find(",") - 1) * 3 // 4 - url.count("=", -2) > most_bytes:
        raise InputError(f"{param} is larger than max_filesize_mb allows", param)
    return str(url)
