"""A reply that is sent as a worker makes it, and goes on in another worker if that one dies."""

from collections.abc import Awaitable, Callable

from xxhash import xxh3_64

from tokmap.engines.requests.errors import Failure
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.wire import Chunks


class LongReply:
    """`again` runs the request anew. A worker cuts a reply at fixed sizes, so both runs' parts agree."""

    def __init__(self, answer: Answer, again: Callable[[], Awaitable[Answer]]) -> None:
        assert answer.rest
        self.stream, self._version = answer.rest, answer.version
        self._again: Callable[[], Awaitable[Answer]] | None = again
        self._taken, self._last = 0, _digest(answer.chunks)

    async def next(self) -> Chunks:
        """Raises ConnectionError if the reply cannot be finished."""
        try:
            try:
                chunks = await self.stream.next()
            except EOFError:
                await self._catch_up()
                chunks = await self.stream.next()
        except (EOFError, Failure):
            raise ConnectionError("no worker could finish the reply") from None
        self._taken, self._last = self._taken + 1, _digest(chunks)
        return chunks

    def close(self) -> None:
        self.stream.close()

    async def _catch_up(self) -> None:
        again, self._again = self._again, None
        self.stream.close()
        if not again or not (answer := await again()).rest:
            raise EOFError
        self.stream, chunks = answer.rest, answer.chunks
        for _ in range(self._taken):
            chunks = await self.stream.next()
        # Two runs differ after a reload, or if a template's date has turned over.
        if answer.version != self._version or _digest(chunks) != self._last:
            raise EOFError


def _digest(chunks: Chunks) -> int:
    digest = xxh3_64()
    for chunk in chunks:
        digest.update(chunk)
    return digest.intdigest()
