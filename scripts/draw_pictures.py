"""Writes the pictures that the recorded requests carry. They are kept because encoders' bytes change."""

import io
import random
import zipfile
from pathlib import Path

from PIL import Image, PngImagePlugin

_ARCHIVE = Path(__file__).parent.parent / "tests" / "chat" / "recorded" / "pictures.zip"
_KINDS = [
    *(("png", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "I;16", "RGB")),
    *(("jpeg", mode) for mode in ("RGB", "L", "CMYK", "RGB")),
    *(("webp", mode) for mode in ("RGB", "RGBA")),
    *(("gif", mode) for mode in ("P", "L")),
]
# Screens and photographs, halves of a cell, the bounds of the area, and strips around an aspect of 200.
_SIZES = [
    *(
        (1920, 1080),
        (1280, 800),
        (2560, 1440),
        (1170, 2532),
        (640, 480),
        (4032, 3024),
        (1024, 1024),
        (768, 768),
    ),
    *((42, 70), (98, 126), (48, 80), (112, 144), (1, 1), (2, 3), (13, 15), (27, 29), (56, 56), (255, 257)),
    *((200, 1), (1, 201), (4000, 20), (3, 900), (5000, 10), (17, 3399), (960, 672), (4300, 4100)),
]
_XMP = b'<rdf:Description tiff:Orientation="8"/>'


def _options(draw, kind, image):
    options = {}
    if kind != "gif" and draw.random() < 0.6:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = draw.choice([1, 2, 3, 5, 6, 6, 7, 8, 9])
    elif kind == "png" and draw.random() < 0.5:
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", _XMP.decode(), zip=True)
    elif kind in ("jpeg", "webp") and draw.random() < 0.5:
        options["xmp"] = _XMP
    if kind in ("png", "gif") and image.mode in ("RGB", "P", "L") and draw.random() < 0.4:
        options["transparency"] = (0, 0, 0) if image.mode == "RGB" else 0
    if kind != "jpeg" and image.mode in ("RGB", "RGBA", "L") and draw.random() < 0.25:
        options |= {"save_all": True, "append_images": [Image.new(image.mode, image.size, "white")]}
    return options | {"progressive": draw.random() < 0.3, "lossless": draw.random() < 0.5}


def _with_late_exif(file):
    """A PNG may have its EXIF data after its pixels."""
    start = file.find(b"eXIf") - 4
    end = start + 12 + int.from_bytes(file[start : start + 4])
    return file if start < 0 else file[:start] + file[end:-12] + file[start:end] + file[-12:]


def _odd_files():
    """Files that are damaged in ways that Pillow may forgive, and files of other types."""
    image = Image.linear_gradient("L").resize((90, 40)).convert("RGB")
    sideways = Image.Exif()
    sideways[0x0112] = 6

    def saved(kind, image=image, **options):
        buffer = io.BytesIO()
        image.save(buffer, kind, **options)
        return buffer.getvalue()

    def flipped(file, at):
        return file[:at] + bytes([file[at] ^ 0x55]) + file[at + 1 :]

    for kind in "bmp", "tiff", "avif", "jpeg2000", "ppm":
        yield kind, saved(kind)
    for kind in "tiff", "avif":
        yield f"sideways.{kind}", saved(kind, exif=sideways)
        yield f"clear.{kind}", saved(kind, image.convert("RGBA"))
    png, late = saved("png"), _with_late_exif(saved("png", exif=sideways))
    yield "checksum-of-pixels.png", flipped(png, len(png) - 13)
    yield "checksum-of-header.png", flipped(png, 30)
    yield "checksum-of-late-exif.png", flipped(late, len(late) - 13)
    yield "late-exif-without-end.png", late[:-12]
    yield "wrong-pixels.png", flipped(png, 60)
    for kind, cuts in {"png": (1, 12, 16, 20, 60), "jpeg": (1, 2), "gif": (1, 2), "webp": (1,)}.items():
        for cut in cuts:
            yield f"without-{cut}-bytes.{kind}", saved(kind)[:-cut]
    yield "padding-for-end.jpeg", saved("jpeg", exif=sideways)[:-2] + bytes(64)


def main():
    with zipfile.ZipFile(_ARCHIVE.with_stem("pictures_odd"), "w") as archive:
        for name, file in _odd_files():
            archive.writestr(zipfile.ZipInfo(name), file, zipfile.ZIP_DEFLATED, 9)
    draw = random.Random(1)
    sizes = _SIZES + [(int(2 ** draw.uniform(4, 11)), int(2 ** draw.uniform(4, 11))) for _ in range(38)]
    with zipfile.ZipFile(_ARCHIVE, "w") as archive:
        for index, size in enumerate(sizes):
            kind, mode = _KINDS[index % len(_KINDS)]
            image, buffer = Image.new(mode, size), io.BytesIO()
            image.save(buffer, kind, **_options(draw, kind, image))
            file = buffer.getvalue()
            file = _with_late_exif(file) if kind == "png" and index % 2 else file
            name = f"{index:02}-{size[0]}x{size[1]}-{mode.replace(';', '')}.{kind}"
            archive.writestr(zipfile.ZipInfo(name), file, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()
