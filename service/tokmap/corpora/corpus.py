"""A corpus is documents in blocks, which threads work on. `Texts` makes one of Python's strings."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

from tokmap._kernels import Documents
from tokmap.corpora import streams
from tokmap.errors import InputError
from tokmap.runtime.arguments import Text, string

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Corpus(Protocol):
    def map(self, work: Callable[[Documents], _Result], threads: int) -> Iterator[_Result]:
        """The result for each block, in order. Only a few blocks are in memory at once."""


def each_text(corpus: Corpus) -> Iterator[str]:
    for texts in corpus.map(Documents.texts, 1):
        yield from texts


@dataclass
class Texts:
    texts: Iterable[Text]

    def __post_init__(self) -> None:
        if isinstance(self.texts, str | bytes) or not hasattr(self.texts, "__iter__"):
            raise InputError(
                f"texts must be an iterable of strings, not {type(self.texts).__name__}", "texts"
            )

    def map(self, work: Callable[[Documents], _Result], threads: int) -> Iterator[_Result]:
        return in_order(lambda texts: work(Documents.of_texts(texts)), self._batches(), threads)

    def _batches(self) -> Iterator[list[str]]:
        batch, size = [], 0
        for text in self.texts:
            batch.append(text if type(text) is str else string(text, "each of texts"))
            size += len(text) + 1
            if size >= streams.BLOCK_BYTES:
                yield batch
                batch, size = [], 0
        yield batch


def in_order(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int, ahead: int | None = None
) -> Iterator[_Result]:
    """Like `map` on threads, but it takes only a few items ahead: by default enough that no thread waits."""
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > (ahead or 2 * threads + 4):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
