"""A picture's header says what decoding the picture would."""

import contextlib
import io
import math
import random
import struct
import subprocess
import sys
import tracemalloc
import zlib

import pytest
from PIL import Image, ImageOps

from chat.suites.pictures import FILES, ODD_FILES, data_url
from tokmap.chat.pictures import files
from tokmap.errors import InputError, UnsupportedError

SMALL = {name: file for name, file in FILES.items() if max(Image.open(io.BytesIO(file)).size) < 700}


class Decodes(BaseException):
    pass


def refuse_to_decode(_pixels):
    raise Decodes


def read(file, before_decoding=refuse_to_decode):
    return files.read(data_url(file), "part", before_decoding)


def one(kind):
    return next(file for name, file in SMALL.items() if name.endswith(kind))


def decoded(file):
    """Its size and whether it is opaque RGB, as vLLM gets them from Pillow."""
    image = Image.open(io.BytesIO(file))
    with contextlib.suppress(Exception):
        image = ImageOps.exif_transpose(image)
    image.load()
    return (*image.size, image.mode != "RGB" or "transparency" in image.info)


def header(file, *before_decoding):
    picture = read(file, *before_decoding)
    return picture.width, picture.height, not picture.is_opaque_rgb


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, *chunks):
    size = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + size + b"".join(chunks) + chunk(b"IDAT", b"0") + chunk(b"IEND")


def gif(width, height, extension=b""):
    size = struct.pack("<HH", width, height)
    return b"GIF89a" + size + b"\0\0\0" + extension + b",\0\0\0\0" + size + b"\0\2\1\0\0;"


def jpeg(width, height):
    file = one("jpeg")
    at = max(file.find(b"\xff\xc0"), file.find(b"\xff\xc2")) + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


def webp(width, height):
    frame = b"\x2f" + struct.pack("<I", width - 1 | height - 1 << 14) + bytes(5)
    return b"RIFF" + struct.pack("<I", 22) + b"WEBPVP8L" + struct.pack("<I", 10) + frame


@pytest.mark.parametrize("name", SMALL)
def test_a_header_gives_what_decoding_gives(name):
    assert header(SMALL[name]) == decoded(SMALL[name])
    assert header(SMALL[name] + b"\0trailing bytes") == decoded(SMALL[name])


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp", "gif"])
def test_a_file_that_is_cut_short_is_accepted_exactly_if_pillow_accepts_it(kind):
    buffer = io.BytesIO()
    Image.frombytes("RGB", (24, 16), random.Random(1).randbytes(24 * 16 * 3)).save(buffer, kind)
    file = buffer.getvalue()
    for length in [*range(40), *range(40, len(file), 13), *range(len(file) - 24, len(file))]:
        try:
            expected = decoded(file[:length])
        except (OSError, EOFError, SyntaxError, ValueError):
            with pytest.raises((InputError, UnsupportedError), match="broken"):
                read(file[:length], id)
        else:
            assert header(file[:length], id) == expected


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
def test_a_damaged_file_that_pillow_reads_is_read_the_same():
    draw, compared = random.Random(2), 0
    for file in draw.choices([file for file in SMALL.values() if len(file) < 2000], k=600):
        damaged = bytearray(file)
        damaged[draw.randrange(min(len(file), 300))] = draw.choice([0, 1, 255, draw.randrange(256)])
        try:
            if math.prod(Image.open(io.BytesIO(damaged)).size) > 10**6:
                continue
            expected = decoded(damaged)
        except (OSError, EOFError, SyntaxError, ValueError, Image.DecompressionBombError):
            # Damage that only decoding shows may pass, but none may raise another kind of error.
            with contextlib.suppress(InputError, UnsupportedError):
                read(damaged, id)
            continue
        if (ours := header(damaged, id)) != expected:
            # Pillow does not turn a picture whose pixels are damaged, which no header shows.
            assert (ours[1], ours[0], ours[2]) == expected, bytes(damaged)
            with pytest.raises(OSError):
                Image.open(io.BytesIO(damaged)).load()
        compared += 1
    assert compared > 100


def test_decoding_is_announced_with_its_size():
    sizes = []
    assert header(ODD_FILES["checksum-of-pixels.png"], sizes.append) == (90, 40, False)
    assert sizes == [3600]


@pytest.mark.parametrize("make", [png, gif, jpeg, webp])
def test_a_huge_picture_is_refused_by_its_header(make):
    assert header(make(13000, 12000))[:2] in ((13000, 12000), (12000, 13000))
    with pytest.raises(InputError, match="more than 178,956,970 pixels"):
        read(make(16000, 16000))


@pytest.mark.parametrize("make", [png, gif, jpeg])
def test_a_picture_without_pixels_is_refused(make):
    with pytest.raises(UnsupportedError, match="broken"):
        read(make(0, 5))


@pytest.mark.parametrize(
    "file",
    [
        png(1, 1, chunk(b"abCd") * 50_000),
        gif(1, 1, b"!\xfe" + b"\1a" * 200_000 + b"\0"),
        b"\xff\xd8" + b"\xff" * 500_000,
    ],
    ids=["png", "gif", "jpeg"],
)
def test_a_file_of_countless_pieces_is_refused(file):
    with pytest.raises(UnsupportedError, match="too many pieces"):
        read(file)


def test_exif_data_that_cannot_be_written_back_turns_nothing():
    def exif(*entries):
        fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
        return chunk(b"eXIf", b"II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + fields + bytes(4))

    buffer = io.BytesIO()
    Image.new("RGB", (3, 2)).save(buffer, "png")
    sideways, resolution_in_words = (0x0112, 3, 1, b"\6"), (0x011A, 2, 3, b"ab")
    for entries, size in (([sideways], (2, 3)), ([sideways, resolution_in_words], (3, 2))):
        file = buffer.getvalue()[:33] + exif(*entries) + buffer.getvalue()[33:]
        assert header(file) == decoded(file) == (*size, False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
def test_a_large_picture_takes_no_memory():
    """Pillow's own readers would fill a GIF's frame, and reserve two of a WebP's."""
    urls = [data_url(file) for file in (webp(9000, 9000), gif(9000, 9000, b"!\xf9\4\x08\0\0\0\0"))]
    code = f"""
from tokmap.chat.pictures import files
from tokmap.server.workers.memory_cap import MemoryCap
MemoryCap(0).grant(8 << 20)
print([files.read(url, "part", print).width for url in {urls}])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[9000, 9000]\n"


@pytest.mark.parametrize(
    "file",
    [
        png(1, 1, chunk(b"eXIf", bytes(300_000))),
        b"\xff\xd8" + (b"\xff\xe1\xff\xffExif" + bytes(65529)) * 5 + one("jpeg")[2:],
    ],
    ids=["png", "jpeg"],
)
def test_more_exif_data_than_any_camera_writes_is_refused(file):
    with pytest.raises(UnsupportedError, match="bytes of EXIF data"):
        read(file)


def test_compressed_text_is_not_unpacked():
    text = zlib.compress(bytes(1_000_000))
    file = png(3, 2, *(chunk(b"zTXt", b"note%d\0\0" % number + text) for number in range(50)))
    tracemalloc.start()
    assert header(file) == (3, 2, False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("data:image/png,%89PNG", "in base64"),
        ("data:image/png;base64", "in base64"),
        ("data:image/png;base64,a b", "not valid base64"),
        ("data:image/png;base64,é", "not valid base64"),
        ("data:image/png;base64,", "none of the types"),
        (data_url(b"<svg/>"), "none of the types"),
        (data_url(b"RIFF\4\0\0\0WAVE"), "none of the types"),
    ],
)
def test_what_is_no_picture_is_refused(url, message):
    with pytest.raises(UnsupportedError if "types" in message else InputError, match=message):
        files.read(url, "part", refuse_to_decode)


def test_pillow_is_not_imported_with_the_routes():
    code = (
        "import sys, tokmap.server.api.routes; sys.exit(bool({'PIL', 'blake3', 'pybase64'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
