"""Where vLLM finds the pictures of a chat, and where it puts them in a message's text."""

from typing import Any

from tokmap.chat.checks import required
from tokmap.chat.pictures import UnsupportedPart, is_picture
from tokmap.chat.pictures.families import BY_MODEL_TYPE
from tokmap.chat.renderer import ChatModel, OverLimit, PictureSource
from tokmap.engines.requests.chat import Chat
from tokmap.errors import InputError

MOST_PICTURES = 999


def in_text(text: str, placeholder: str, count: int, param: str) -> str:
    """vLLM puts the pictures that a message's text does not place itself before that text."""
    missing = count - text.count(placeholder)
    if missing < 0:
        raise InputError(f"{param} has {placeholder} more often than it has pictures", param)
    return "\n".join([placeholder] * missing + ([text] if text else []))


def find(model: ChatModel, chat: Chat) -> list[PictureSource]:
    """The pictures of a chat that has been read, which refuses them for a model of any other family."""
    if model.info.model_type not in BY_MODEL_TYPE:
        return []
    found = [
        _source(part, f"messages[{index}].content[{place}]")
        for index, message in enumerate(chat.messages)
        if isinstance(content := message.get("content"), (list, tuple))
        for place, part in enumerate(content)
        if isinstance(part, dict) and is_picture(part)
    ]
    if len(found) > MOST_PICTURES:
        raise OverLimit(f"The chat has {len(found)} pictures; the limit is {MOST_PICTURES}", "messages")
    if found and (chat.mm_processor_kwargs or chat.media_io_kwargs):
        raise UnsupportedPart("Pictures are not supported with mm_processor_kwargs or media_io_kwargs")
    return found


def _source(part: dict[str, Any], param: str) -> PictureSource:
    given = part.get("image_url")
    url = given.get("url") if isinstance(given, dict) else given
    if url is None:
        raise UnsupportedPart(f"{param} must hold its picture as a data: URL: tokmap keeps no files")
    if required(url, str, f"{param}.image_url")[:5].lower() != "data:":
        raise UnsupportedPart(f"{param} must hold its picture as a data: URL: tokmap never fetches a URL")
    return PictureSource(url, part.get("uuid"), param)
