"""The text of a message's content. Parts without text, such as pictures, count as empty."""

from tokmap.errors import InputError


def separate(content: object, param: str) -> list[str]:
    """A text for each part."""
    if isinstance(content, str):
        return [content]
    if isinstance(content, list | tuple):
        texts = [part.get("text", "") if isinstance(part, dict) else None for part in content]
        if all(isinstance(text, str) for text in texts):
            return texts  # type: ignore[return-value]
    raise InputError(f"content in {param} must be a string or a list of parts", param)


def joined(content: object, param: str) -> str | None:
    """None if no part has a text."""
    if content is None or isinstance(content, str):
        return content
    if isinstance(content, list | tuple):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        texts = [text for text in texts if text is not None]
        if all(isinstance(text, str) for text in texts):
            return "".join(texts) if texts else None  # type: ignore[arg-type]
    raise InputError(f"content in {param} must be a string or a list of parts", param)
