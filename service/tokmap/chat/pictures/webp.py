"""Reads a WebP file's header into a Pillow image. Pillow's own reader would allocate two whole frames."""

import struct

from PIL import ImageFile

from tokmap.chat.pictures import containers

# The flags of the extended header.
_ANIMATED, _XMP, _EXIF, _ALPHA = 0x02, 0x04, 0x08, 0x10


class WebPHeader(ImageFile.ImageFile):
    format = "WEBP"

    def _open(self) -> None:
        assert self.fp is not None
        chunks = containers.webp_chunks(self.fp.read())
        extended = chunks.get(b"VP8X")
        flags = extended[0] if extended else 0
        canvas = extended and tuple(int.from_bytes(extended[at : at + 3], "little") + 1 for at in (4, 7))
        if canvas and flags & _ANIMATED and b"ANMF" in chunks:
            self._size, has_alpha = (canvas[0], canvas[1]), bool(flags & _ALPHA)
        elif b"VP8L" in chunks and chunks[b"VP8L"][0] == 0x2F:
            (bits,) = struct.unpack_from("<I", chunks[b"VP8L"], 1)
            self._size, has_alpha = ((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1), bool(bits >> 28 & 1)
        elif b"VP8 " in chunks and bytes(chunks[b"VP8 "][3:6]) == b"\x9d\x01\x2a":
            width, height = struct.unpack_from("<HH", chunks[b"VP8 "], 6)
            self._size = width & 0x3FFF, height & 0x3FFF
            has_alpha = bool(flags & _ALPHA) or b"ALPH" in chunks
        else:
            raise containers.Broken("it has no pixels")
        if canvas and canvas != self._size:
            raise containers.Broken("it gives two sizes")
        self._mode = "RGBA" if has_alpha else "RGB"
        for name, flag, kind in (("exif", _EXIF, b"EXIF"), ("xmp", _XMP, b"XMP ")):
            if flags & flag and chunks.get(kind):
                self.info[name] = bytes(chunks[kind])
