"""vLLM's hash of a picture, which covers its file and the engine's --model."""

from blake3 import blake3

from tokmap.chat.pictures.files import Picture


def _number(value: int) -> bytes:
    return value.to_bytes(8, "little")


def _framed(data: bytes) -> bytes:
    return _number(len(data)) + data


# vLLM hashes a tree of values, each after a byte that gives its kind.
_LIST, _MAPPING, _LEAF = b"\1", b"\2", b"\3"
_WHITE = _LIST + _number(3) + (_LEAF + _framed(_number(255))) * 3
_CONVERSION = b"".join(
    [
        *(_MAPPING, _number(2), _framed(b"io_config")),
        *(_MAPPING, _number(2), _framed(b"image_mode"), _LEAF, _framed(b"RGB")),
        *(_framed(b"rgba_background_color"), _WHITE, _framed(b"data")),
    ]
)


def content_hash(picture: Picture, engine_model: str) -> str:
    digest = blake3(_framed(b"image") + _LEAF + _framed(b"image"))
    digest.update((_CONVERSION if picture.converted else b"") + _LEAF + _number(len(picture.file)))
    digest.update(picture.file)
    digest.update(_framed(b"model_id") + _LEAF + _framed(engine_model.encode()))
    return f"content:{digest.hexdigest()}"
