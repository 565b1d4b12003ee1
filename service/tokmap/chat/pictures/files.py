"""A picture's size and colour mode, from its data: URL.

For a sound PNG, JPEG, GIF or WebP file the header is enough. Any other file is decoded, since Pillow
forgives many faults, and the engines accept what Pillow does.
"""

import contextlib
import io
import struct
import warnings
from collections.abc import Callable
from typing import NamedTuple

import pybase64
from PIL import (
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    UnidentifiedImageError,
)

from tokmap.chat.pictures import containers
from tokmap.chat.pictures.webp import WebPHeader
from tokmap.errors import InputError, UnsupportedError

# Pillow's limit.
MOST_PIXELS = 178_956_970

# By a file's first bytes.
_HEADERS: dict[bytes, tuple[type[ImageFile.ImageFile], Callable[[bytes], bytes]]] = {
    b"\x89PNG": (PngImagePlugin.PngImageFile, containers.png_header),
    b"\xff\xd8\xff": (JpegImagePlugin.JpegImageFile, containers.jpeg_header),
    b"GIF8": (GifImagePlugin.GifImageFile, containers.gif_header),
    b"RIFF": (WebPHeader, bytes),
}
# Pillow's rarer decoders are not exposed to clients' files.
_DECODED = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM")
_DAMAGE = (EOFError, IndexError, OSError, RuntimeError, SyntaxError, ValueError, struct.error)
_SIDEWAYS = (5, 6, 7, 8)


class Picture(NamedTuple):
    # As it is shown, after any rotation that its EXIF data asks for.
    width: int
    height: int
    # Whether that rotation exchanged the two.
    turned: bool
    is_opaque_rgb: bool
    file: bytes


def read(url: str, param: str, before_decoding: Callable[[int], None]) -> Picture:
    """`before_decoding` is told the number of pixels, if they have to be decoded."""
    file = _file_of(url, param)
    if not (image := _header(file, param)):
        image, stored_size = _decode(file, param, before_decoding)
        return Picture(*image.size, image.size != stored_size, _is_opaque_rgb(image), file)
    width, height = image.size
    if width * height > MOST_PIXELS:
        raise _too_large(param)
    if turned := _is_sideways(image):
        width, height = height, width
    return Picture(width, height, turned, _is_opaque_rgb(image), file)


def decoded(picture: Picture, param: str, before_decoding: Callable[[int], None]) -> Image.Image:
    """Its pixels, as it is shown."""
    return _decode(picture.file, param, before_decoding)[0]


def _quietly() -> warnings.catch_warnings:
    """Pillow warns of odd EXIF data and of large pictures, which would let a client fill the log."""
    return warnings.catch_warnings(action="ignore")


def _header(file: bytes, param: str) -> Image.Image | None:
    for start, (reader, header_of) in _HEADERS.items():
        if file.startswith(start):
            try:
                with _quietly():
                    image = reader(io.BytesIO(header_of(file)))
                exif = image.info.get("exif") or image.info.get("Raw profile type exif", "")
                containers.check_metadata(len(exif))
                return image
            except Image.DecompressionBombError:
                raise _too_large(param) from None
            except containers.Excessive as error:
                raise UnsupportedError(f"{param} is a picture that tokmap does not read: {error}") from None
            except (containers.Broken, *_DAMAGE):
                break
    return None


def _decode(
    file: bytes, param: str, before_decoding: Callable[[int], None]
) -> tuple[Image.Image, tuple[int, int]]:
    """The picture as it is shown, and its size as it is stored."""
    try:
        with _quietly():
            image: Image.Image = Image.open(io.BytesIO(file), formats=_DECODED)
            stored_size = image.size
            before_decoding(image.width * image.height)
            # This decodes too. After a fault in the pixels, the second attempt keeps those that were read.
            with contextlib.suppress(*_DAMAGE, AttributeError, KeyError, TypeError):
                image = ImageOps.exif_transpose(image)
            image.load()
    except Image.DecompressionBombError:
        raise _too_large(param) from None
    except UnidentifiedImageError:
        message = f"{param} is broken, or of none of the types that tokmap reads: {', '.join(_DECODED)}"
        raise UnsupportedError(message) from None
    except _DAMAGE:
        raise InputError(f"{param} is a broken picture: it is damaged or cut short", param) from None
    return image, stored_size


def _too_large(param: str) -> InputError:
    return InputError(f"{param} is a picture of more than {MOST_PIXELS:,} pixels", param)


def _is_opaque_rgb(image: Image.Image) -> bool:
    return image.mode == "RGB" and "transparency" not in image.info


def _is_sideways(image: Image.Image) -> bool:
    """Pillow turns a picture only if it can both read its EXIF data and write it back."""
    try:
        with _quietly():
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


def _file_of(url: str, param: str) -> bytes:
    comma = url.find(",")
    if not url.endswith(";base64,", 0, comma + 1):
        raise InputError(f"{param} must be a data: URL in base64", param)
    try:
        return pybase64.b64decode(url[comma + 1 :], validate=True)
    except ValueError:
        raise InputError(f"{param} is not valid base64", param) from None
