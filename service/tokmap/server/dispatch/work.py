"""What the dispatcher needs to know of a request."""

from time import monotonic

import msgspec

from tokmap.server.api.call import Headers, Route
from tokmap.server.workers.wire import Chunks


class Work(msgspec.Struct, gc=False):
    route: Route
    headers: Headers
    body: Chunks
    size: int
    # When it stopped waiting for its turn.
    started: float = 0

    def start(self) -> None:
        self.started = self.started or monotonic()
