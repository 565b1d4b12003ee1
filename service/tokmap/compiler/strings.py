"""Many byte strings in one buffer, as the kernels read them and the file stores them."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels


class Strings(NamedTuple):
    # One more than there are strings.
    offsets: NDArray[np.uint32]
    # With SLACK bytes after the last string, since the kernels read whole vectors.
    padded: bytes

    @classmethod
    def of(cls, strings: Iterable[str | bytes | None]) -> Self:
        """Text as UTF-8, and None as an empty string."""
        return cls(*_kernels.pack_strings(list(strings)))

    @property
    def data(self) -> bytes:
        return self.padded[: self.offsets[-1]]

    @property
    def sizes(self) -> NDArray[np.uint32]:
        return np.diff(self.offsets)

    def pick(self, indices: NDArray[np.integer]) -> list[bytes]:
        spans = zip(self.offsets[indices].tolist(), self.offsets[indices + 1].tolist(), strict=True)
        return [self.padded[start:end] for start, end in spans]

    def byte_at(self, indices: NDArray[np.integer], place: int) -> NDArray[np.uint8]:
        """Of each of some strings. A negative place counts from the end."""
        starts = self.offsets[indices + (place < 0)].astype(np.intp)
        return np.frombuffer(self.padded, np.uint8)[starts + place]
