"""Names each request, and records it in the metrics and the log."""

import itertools
import logging
import os
from time import monotonic

from tokmap.server.api.call import Reply
from tokmap.server.config.settings import Settings
from tokmap.server.http.head import Head
from tokmap.server.metrics.tally import Tally

log = logging.getLogger("tokmap.access")

# These are the server's own faults, so they are always logged.
_FAULTS = (500, 502, 504)


class Journal:
    def __init__(self, settings: Settings, tally: Tally) -> None:
        self.tally = tally
        self._logs_all = settings.access_log or settings.log_level == "debug"
        if self._logs_all:
            log.setLevel(logging.INFO)
        self.new_id = map((os.urandom(8).hex().encode() + b"%016x").__mod__, itertools.count()).__next__

    def request_id(self, head: Head) -> bytes:
        return head.request_id or self.new_id()

    def record(
        self, head: Head, request_id: bytes, reply: Reply, received: int, sent: int, since: float
    ) -> None:
        seconds = monotonic() - since
        self.tally.count_request(head.path, reply, received, sent, seconds)
        if self._logs_all or reply.status in _FAULTS:
            fields = {
                "route": head.path,
                "model": reply.model,
                "status": reply.status,
                "ms": round(seconds * 1000, 3),
                "tokens": reply.tokens,
                "request_id": request_id.decode(),
            } | ({"trace_id": head.trace_id.decode()} if head.trace_id else {})
            line = " ".join(f"{name}={value}" for name, value in fields.items())
            log.log(
                logging.WARNING if reply.status in _FAULTS else logging.INFO,
                "%s",
                line,
                extra={"fields": fields},
            )
