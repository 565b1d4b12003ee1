"""vLLM's hash of a picture, which covers its file, the engine's --model and its --media-io-kwargs."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from blake3 import blake3
from PIL import Image

from tokmap.chat.pictures import Pictures, UnsupportedPart, files
from tokmap.chat.pictures.files import Picture
from tokmap.engines.options import ChatOptions
from tokmap.engines.vllm.pictures import loading_options
from tokmap.spec import ModelInfo

_WHITE = (255, 255, 255)


class _Named(NamedTuple):
    """A value that is not plain data, such as a picture: it is hashed as a name and another value."""

    name: str
    value: object


def by_modality(pictures: Pictures, info: ModelInfo, options: ChatOptions) -> dict[str, list[str]]:
    if info.model_type == "glm5_next":
        raise UnsupportedPart(
            "GLM-5's pictures are counted, but not rendered: only vLLM's Rust server takes them, "
            "and its hashes are its own"
        )
    loading = loading_options(options)
    # Kimi's pictures and videos are one kind of item, which vLLM hashes by its pixels.
    by_pixels = bool(info.vision.get("use_unified_vision_chunk"))
    modality = "vision_chunk" if by_pixels else "image"
    factors = dict(options.media_io_kwargs) if by_pixels else {"image": loading} if loading else {}
    if by_pixels and (len(factors) > 1 or loading.get("image_mode", "RGB") is None):
        # The order of several kinds changes from one start of vLLM to the next.
        raise UnsupportedPart("This model's pictures have no hashes with these --media-io-kwargs")
    background = loading.get("rgba_background_color", _WHITE)

    hashes = []
    for picture, source in zip(pictures.files, pictures.sources, strict=True):
        if source.uuid is not None and not factors:
            hashes.append(f"uuid:{source.uuid}")
            continue
        item: object
        if source.uuid is not None:
            item = source.uuid
        elif by_pixels:
            image = files.decoded(picture, source.param, pictures.before_decoding)
            item = {"type": "image", "image": _pixels(image, background), "uuid": None}
        else:
            item = _file(picture, loading.get("image_mode", "RGB"), background)
        fields = {modality: item, "model_id": options.engine_model}
        digest = blake3()
        for name, value in sorted((fields | ({"media_io_kwargs": factors} if factors else {})).items()):
            for part in _named(name, value):
                digest.update(part)
        hashes.append(f"content:{digest.hexdigest()}")
    return {modality: hashes}


def _file(picture: Picture, mode: str | None, background: object) -> _Named:
    if picture.is_opaque_rgb or mode is None:
        return _Named("image", picture.file)
    conversion = {"image_mode": mode, "rgba_background_color": background}
    return _Named("image", {"io_config": conversion, "data": picture.file})


def _pixels(image: Image.Image, background: Any) -> _Named:
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        clear, image = image.convert("RGBA"), Image.new("RGB", image.size, tuple(background))
        image.paste(clear, mask=clear)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    array = {"dtype": "|u1", "shape": (image.height, image.width, 3), "data": image.tobytes()}
    return _Named("image", {"mode": "RGB", "data": _Named("ndarray", array)})


def _named(name: str, value: object) -> Iterator[bytes]:
    yield from _framed(name.encode())
    yield from _tagged(value)


def _tagged(value: Any) -> Iterator[bytes]:
    """A byte for the value's kind, and then the value."""
    if value is None:
        yield b"\0"
    elif isinstance(value, _Named):
        yield b"\3"
        yield from _named(*value)
    elif isinstance(value, list | tuple):
        yield struct.pack("<BQ", 1, len(value))
        for item in value:
            yield from _tagged(item)
    elif isinstance(value, dict):
        yield struct.pack("<BQ", 2, len(value))
        for name, item in value.items():
            yield from _named(str(name), item)
    else:
        yield b"\3"
        if isinstance(value, int | float):
            value = struct.pack({bool: "?", int: "<q", float: "<d"}[type(value)], value)
        yield from _framed(value.encode(errors="surrogatepass") if isinstance(value, str) else value)


def _framed(data: bytes) -> tuple[bytes, bytes]:
    return struct.pack("<Q", len(data)), data
