"""A picture's size, from its data: URL. No pixel is decoded."""

import io
import struct
import warnings
from collections.abc import Callable
from typing import NamedTuple

import pybase64
from PIL import ExifTags, GifImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from tokmap.chat.pictures import containers
from tokmap.chat.pictures.webp import WebPHeader
from tokmap.errors import InputError

# Pillow's limit.
MOST_PIXELS = 178_956_970

# By a file's first bytes.
_FORMATS: dict[bytes, tuple[type[ImageFile.ImageFile], Callable[[bytes], bytes]]] = {
    b"\x89PNG": (PngImagePlugin.PngImageFile, containers.png_header),
    b"\xff\xd8\xff": (JpegImagePlugin.JpegImageFile, containers.jpeg_header),
    b"GIF8": (GifImagePlugin.GifImageFile, containers.gif_header),
    b"RIFF": (WebPHeader, bytes),
}
_SIDEWAYS = (5, 6, 7, 8)


class Picture(NamedTuple):
    # As it is shown, after any rotation that its EXIF data asks for.
    width: int
    height: int
    file: bytes
    # Whether it has to be converted to opaque RGB.
    converted: bool


def read(url: str, param: str) -> Picture:
    # Pillow warns of odd EXIF data and of large pictures, which would let a client fill the log.
    with warnings.catch_warnings(action="ignore"):
        return _read(_decoded(url, param), param)


def _read(file: bytes, param: str) -> Picture:
    known = next((entry for start, entry in _FORMATS.items() if file.startswith(start)), None)
    if known is None:
        raise InputError(f"{param} is not a PNG, JPEG, WebP or GIF picture", param)
    reader, header_of = known
    too_large = InputError(f"{param} is a picture of more than {MOST_PIXELS:,} pixels", param)
    try:
        image = reader(io.BytesIO(header_of(file)))
        containers.check_metadata(len(image.info.get("exif") or image.info.get("Raw profile type exif", "")))
    except Image.DecompressionBombError:
        raise too_large from None
    except (containers.Broken, EOFError, IndexError, OSError, SyntaxError, ValueError, struct.error) as error:
        cause = error if isinstance(error, containers.Broken) else "it is damaged or cut short"
        raise InputError(f"{param} is a broken {reader.format} picture: {cause}", param) from None
    width, height = image.size
    if width * height > MOST_PIXELS:
        raise too_large
    if _is_sideways(image):
        width, height = height, width
    return Picture(width, height, file, image.mode != "RGB" or "transparency" in image.info)


def _is_sideways(image: Image.Image) -> bool:
    """A picture is turned only if Pillow can both read its EXIF data and write it back."""
    try:
        # The PNG reader's own method would decode the pixels.
        exif = Image.Image.getexif(image)
        if exif.get(ExifTags.Base.Orientation) not in _SIDEWAYS:
            return False
        del exif[ExifTags.Base.Orientation]
        exif.tobytes()
    except MemoryError:
        raise
    except Exception:
        return False
    return True


def _decoded(url: str, param: str) -> bytes:
    comma = url.find(",")
    if not url.endswith(";base64,", 0, comma + 1):
        raise InputError(f"{param} must be a data: URL in base64", param)
    try:
        return pybase64.b64decode(url[comma + 1 :], validate=True)
    except ValueError:
        raise InputError(f"{param} is not valid base64", param) from None
