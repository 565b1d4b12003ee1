"""The .tok container: a header, a table of sections, and aligned arrays. docs/format.md specifies it."""

import contextlib
import mmap
import os
import struct
from collections.abc import Callable, Mapping
from functools import partial

from xxhash import xxh3_64_intdigest

from tokmap import _kernels
from tokmap.errors import FileError

MAGIC = b"\x89TOKMAP\n"
FORMAT_VERSION = 1
# Raise this with any change to a derived table or to the plan; files with another are rebuilt on opening.
LAYOUT_VERSION = 4

REQUIRED = 1
DERIVED = 2
SPEC_SECTIONS = frozenset({"settings", "vocab.offsets", "vocab.text", "vocab.gaps", "merges", "scores"})

# Magic and checksum; then, under the checksum, format version, layout version, length and section count.
_HEADER = struct.Struct("<8sQIIQQ")
_CHECKED_FROM = 16
# Name, offset, length, flags.
_NAME_BYTES = 24
_SECTION = struct.Struct(f"<{_NAME_BYTES}sQQQ")
# Also the number of bytes after the last section: kernels read whole vectors.
_ALIGNMENT = 64
_MAX_SECTIONS = 4096

Sections = dict[str, tuple[int, int]]
# A file's bytes, and where its sections are.
Image = tuple[bytes, Sections]


def pack(spec: Mapping[str, bytes], derived: Mapping[str, bytes]) -> Image:
    """A whole file. A section that is the start of a longer one shares its bytes."""
    contents = {**spec, **derived}
    image = bytearray(_HEADER.size + _SECTION.size * len(contents))
    places: Sections = {}
    for name, data in sorted(contents.items(), key=lambda section: -len(section[1])):
        offset = next((places[other][0] for other in places if contents[other].startswith(data)), None)
        if offset is None:
            image += bytes(-len(image) % _ALIGNMENT)
            offset = len(image)
            image += data
        places[name] = offset, len(data)
    image += bytes(_ALIGNMENT)

    for index, name in enumerate(contents):
        assert len(name) <= _NAME_BYTES, name
        flags = DERIVED if name in derived else REQUIRED if name in SPEC_SECTIONS else 0
        _SECTION.pack_into(image, _HEADER.size + index * _SECTION.size, name.encode(), *places[name], flags)
    _HEADER.pack_into(image, 0, MAGIC, 0, FORMAT_VERSION, LAYOUT_VERSION, len(image), len(contents))
    struct.pack_into("<Q", image, len(MAGIC), _checksum(image))
    return bytes(image), places


def _checksum(image: bytes | bytearray | memoryview) -> int:
    return xxh3_64_intdigest(memoryview(image)[_CHECKED_FROM:])


def _has_checksum(checksum: int, image: memoryview) -> bool:
    return _checksum(image) == checksum


def _copied(descriptor: int, size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    # Huge pages are filled in half the time, where there are any.
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    os.preadv(descriptor, [memory], 0)
    return memory


def section_name(pipeline: str, name: str) -> str:
    """The file's own pipeline has no name."""
    return f"{pipeline}.{name}" if pipeline else name


class TokFile:
    """A file whose header, checksum and section table are sound, and whose bytes no later write changes.

    It is mapped under a lease (ext/system/leases.pxi). Where none can be had, as on another user's file or
    a network file system, it is read into memory.
    """

    checksum: int
    # Whether `image` is not the file's own.
    is_rebuilt = False
    _descriptor = -1

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            # Without blocking, in case the path is a pipe.
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            size, count = self._read_header(os.pread(self._descriptor, _HEADER.size, 0))
            self._leased = _kernels.map_leased(self._descriptor, path, partial(_has_checksum, self.checksum))
            self.image = memoryview(self._leased or _copied(self._descriptor, size)).toreadonly()
        except OSError as error:
            raise FileError(f"cannot open {path}: {error.strerror}") from error
        self.check()
        self.sections = self._read_sections(count)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)

    def fileno(self) -> int:
        return self._descriptor

    def stand_in(self, image: bytes, sections: Sections) -> None:
        """Uses `image`, the same tokenizer with current tables, in place of the file's bytes."""
        self.image, self.sections, self.is_rebuilt = memoryview(image), sections, True
        self.checksum = _checksum(image)

    def check(self) -> None:
        if not _has_checksum(self.checksum, self.image):
            raise self.damaged("its checksum does not match its contents")

    def section(self, name: str) -> bytes:
        return bytes(self.view(name))

    def view(self, name: str) -> memoryview:
        if name not in self.sections:
            raise self.damaged(f"it has no {name} section")
        if self._leased:
            self._leased.check()
        offset, size = self.sections[name]
        return self.image[offset : offset + size]

    def damaged(self, reason: str) -> FileError:
        return FileError(f"{self.path} is damaged: {reason}")

    def _read_header(self, header: bytes) -> tuple[int, int]:
        """The size of the file, and the number of its sections."""
        if not header:
            raise FileError(f"{self.path} is empty")
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise FileError(f"{self.path} is not a .tok file; make one from it with `tokmap compile`")
        if len(header) < _HEADER.size:
            raise FileError(f"{self.path} is truncated: it ends inside its header")
        _, self.checksum, self.format_version, self.layout_version, length, count = _HEADER.unpack(header)
        if self.format_version > FORMAT_VERSION:
            raise FileError(
                f"{self.path} is too new: it has format version {self.format_version}, "
                f"and this tokmap reads up to {FORMAT_VERSION}; upgrade tokmap or compile it again"
            )
        size = os.fstat(self._descriptor).st_size
        if size < length:
            raise FileError(f"{self.path} is truncated: it has {size} of {length} bytes")
        if size > length:
            raise self.damaged(f"it has {size} bytes, but its header says {length}")
        if not self.format_version or count > min(_MAX_SECTIONS, (size - _HEADER.size) // _SECTION.size):
            raise self.damaged("its header is impossible")
        return size, count

    def _read_sections(self, count: int) -> Sections:
        sections = {}
        end = len(self.image) - _ALIGNMENT
        table = self.image[_HEADER.size : _HEADER.size + count * _SECTION.size]
        for padded_name, offset, size, flags in _SECTION.iter_unpack(table):
            name = padded_name.rstrip(b"\0").decode("latin-1")
            if offset % _ALIGNMENT or offset + size > end:
                raise self.damaged(f"its section {name!r} lies outside it")
            if flags & REQUIRED and name not in SPEC_SECTIONS:
                raise FileError(
                    f"{self.path} is too new: it requires the unknown section {name!r}; upgrade tokmap"
                )
            sections[name] = offset, size
        return sections
