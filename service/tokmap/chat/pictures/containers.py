"""Checks that a picture's file is whole, and cuts it down to what Pillow needs to read its header.

Without decoding, Pillow does not notice that a file is cut short, or read what a PNG says after its pixels.
Its own loops over a header's parts are slow, so it gets only parts whose number was limited here.
"""

import struct
import zlib
from collections.abc import Iterator

# Encoders write at least 8 kB to a PNG's chunk, and 254 bytes to a GIF's block.
_MOST_PIECES = 4096
_BYTES_PER_FURTHER_PIECE = 200
# What bears on a PNG's size, mode and orientation. Text can hold EXIF or XMP.
_PNG_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"eXIf")
_PNG_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_PNG_KEYWORDS = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_JPEG_BARE_MARKERS = frozenset({0x00, 0x01, *range(0xD0, 0xDA)})
_JPEG_SCAN = 0xDA
_JPEG_METADATA = (b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0")
# Cameras keep EXIF data within 64 kB. Pillow can take two microseconds for each byte of it.
MOST_METADATA = 256_000


class Broken(Exception):
    """The file breaks its format's rules. Only decoding shows whether it can be used."""


class Excessive(Exception):
    """Says what a file has more of than any real picture."""


def check_metadata(size: int) -> None:
    if size > MOST_METADATA:
        raise Excessive(f"it has more than {MOST_METADATA:,} bytes of EXIF data or tables")


def _pieces(most: int = _MOST_PIECES) -> Iterator[int]:
    yield from range(most)
    raise Excessive("it is made of too many pieces")


def _data_pieces(file: bytes) -> Iterator[int]:
    return _pieces(_MOST_PIECES + len(file) // _BYTES_PER_FURTHER_PIECE)


def png_header(file: bytes) -> bytes:
    view, at = memoryview(file), 8
    kept: dict[bytes, memoryview] = {}
    pixels_seen = next_frame_seen = False
    for _ in _data_pieces(file):
        length, kind = struct.unpack_from(">I4s", file, at)
        if kind == b"IEND":
            break
        end = at + 12 + length
        if struct.unpack_from(">I", file, end - 4)[0] != zlib.crc32(view[at + 4 : end - 4]):
            raise Broken("a checksum is wrong")
        if kind == b"IDAT":
            pixels_seen = True
        elif kind == b"fcTL":
            next_frame_seen = pixels_seen
        elif kind in _PNG_KEPT and not next_frame_seen:
            kept[kind] = view[at:end]
        elif kind in _PNG_TEXT and not next_frame_seen and file.startswith(_PNG_KEYWORDS, at + 8):
            kept[file[at + 8 : at + 12]] = view[at:end]
        at = end
    if not pixels_seen:
        raise Broken("it has no pixels")
    return b"".join([file[:8], *kept.values(), b"\0\0\0\0IDAT"])


def jpeg_header(file: bytes) -> bytes:
    segments, at = [file[:2]], 2
    for _ in _pieces():
        at = file.index(b"\xff", at)
        marker = file[at + 1]
        if marker == 0xFF or marker in _JPEG_BARE_MARKERS:
            at += 1
            continue
        end = at + 2 + struct.unpack_from(">H", file, at + 2)[0]
        if marker < 0xE0 or (marker == 0xE1 and file.startswith(_JPEG_METADATA, at + 4)):
            segments.append(file[at:end])
        at = end
        if marker == _JPEG_SCAN:
            break
    if file.rfind(b"\xff\xd9", at) < 0:
        raise Broken("it is cut short")
    check_metadata(sum(map(len, segments)))
    return b"".join(segments)


def webp_chunks(file: bytes) -> dict[bytes, memoryview]:
    """The first chunk of each kind."""
    size, form = struct.unpack_from("<I4s", file, 4)
    if form != b"WEBP" or size + 8 > len(file):
        raise Broken("it is cut short, or is another kind of RIFF file")
    view, at = memoryview(file)[: size + 8], 12
    chunks: dict[bytes, memoryview] = {}
    for _ in _data_pieces(file):
        if at >= len(view):
            break
        kind, length = struct.unpack_from("<4sI", view, at)
        if at + 8 + length > len(view):
            raise Broken("it is cut short")
        chunks.setdefault(kind, view[at + 8 : at + 8 + length])
        at += 8 + length + length % 2
    return chunks


def gif_header(file: bytes) -> bytes:
    """Without the extensions, for one of which Pillow would fill a whole frame."""
    at = screen_end = 13 + _palette_size(file[10])
    pieces = _data_pieces(file)

    def after_blocks(at: int) -> int:
        for _ in pieces:
            if not file[at]:
                break
            at += file[at] + 1
        return at + 1

    for _ in pieces:
        if file[at] == ord(","):
            break
        if file[at] == ord(";"):
            raise Broken("it has no pixels")
        at = after_blocks(at + 2) if file[at] == ord("!") else at + 1
    pixels = at + 11 + _palette_size(file[at + 9])
    after_blocks(pixels)
    return file[:screen_end] + file[at:pixels]


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
