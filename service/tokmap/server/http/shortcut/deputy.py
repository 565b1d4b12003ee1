"""A deputy: a process that answers quick requests on connections that the front process has lent it.

It has no queue and no timeouts. A request that is incomplete, unusual or slow goes back to the front unread,
with its connection, and so does a reply that the client does not read at once. `workers/loans.py` explains
why no request is lost when a deputy dies.
"""

import asyncio
import contextlib
import itertools
import mmap
import os
import select
import socket
from collections.abc import Iterator
from time import monotonic, process_time

import msgspec

from tokmap._kernels import Receipt
from tokmap.runtime.costs.estimate import Exceeded
from tokmap.server.api.call import Call, run
from tokmap.server.following import attention
from tokmap.server.http.exchange import Exchange
from tokmap.server.http.shortcut import framing
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.served import Served
from tokmap.server.workers import wire
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.loans import MAX_BODY_BYTES, ORDER, Ending, Note
from tokmap.server.workers.memory_cap import MemoryCap
from tokmap.server.workers.worker import SMALL_JOB, SMALL_REPLY_BYTES

_ALLOWANCE = msgspec.structs.replace(SMALL_JOB, accepting=True)
_PEEK = int(socket.MSG_PEEK | socket.MSG_DONTWAIT)
# Any socket's buffer holds a request of this size. TCP's grows for a longer one when it is asked to.
_BUFFERED_BYTES, _UNIX_BYTES = 32 << 10, 128 << 10
# A connection whose request took this long is left to the pool for a while.
_SLOW_SECONDS = 0.1
# After this long without a whole request, a connection is the front's to watch.
_IDLE_SECONDS = 1
# Small requests take each step together: all are peeked at, all run, all are recorded, all replies are sent.
# The CPU's caches hold any one of those steps, but not all. Past this time, the replies so far are sent.
_HELD_SECONDS, _SMALL_BYTES, _MOST_TOGETHER = 0.002, 8 << 10, 32


class _Sampled(Exceeded):
    """The front wants this one request, to compare it with a live engine."""


class _Loan:
    def __init__(self, descriptor: int, number: int) -> None:
        self.descriptor, self.number, self.used = descriptor, number, monotonic()
        # Whether the socket has been told to wait for a long request.
        self.is_filling = False
        # The plain type, which is quicker to make. Its family is of no account.
        self.socket = socket.SocketType(socket.AF_INET6, socket.SOCK_STREAM, 0, descriptor)

    def wake_at(self, size: int) -> None:
        self.is_filling = size > 1
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)


class _DeputyExchange(Exchange):
    """Pauses once, when it has run. Raises Exceeded, with nothing recorded, if it is one for the front."""

    steps: Iterator[None]
    loan: _Loan
    body: bytes
    # Of the request with its head.
    size: int
    # The reply's head and body.
    opening: bytes
    content: bytes

    async def _admit(self) -> None:
        self._received = len(self.body)

    async def _run(self) -> Answer:
        snapshot, route = self._served.snapshot, self.head.route
        assert route
        call = Call(self.body, self.head.headers, snapshot.settings, snapshot.models, allowance=_ALLOWANCE)
        reply = run(route, call)
        if (size := len(reply.body)) > SMALL_REPLY_BYTES:
            raise Exceeded
        if snapshot.models.attention and (why := attention.needed(snapshot.models, route.path, reply)):
            raise _Sampled if why == attention.ONE_SAMPLE else Exceeded
        await asyncio.sleep(0)
        return Answer(reply, [reply.body], size)

    async def _reply(self, answer: Answer) -> None:
        self.opening = framing.reply_head(answer, self.request_id, self.head.closes)
        self.content = answer.reply.body

    def _peer(self) -> object:
        """Only the front knows who is behind a tunnel."""
        if self._served.settings.ssl_certfile:
            raise Exceeded
        return self.loan.socket.getpeername()


def work(channel: socket.socket, served: Served) -> None:
    with contextlib.suppress(ConnectionError):
        _Deputy(channel, served).work()


class _Deputy:
    def __init__(self, channel: socket.socket, served: Served) -> None:
        settings, shares = served.settings, served.snapshot.shares
        self._channel, self._served, self._tally = channel, served, Tally()
        self._receipt = Receipt(mmap.mmap(socket.recv_fds(channel, ORDER.size, 1)[1][0], 0))
        is_unix = settings.uds or settings.ssl_certfile
        self._longest = min(_UNIX_BYTES if is_unix else MAX_BODY_BYTES, settings.max_body_bytes)
        self._peeked_bytes = self._longest + framing.MAX_HEAD_BYTES + 1
        # Past this, the rest of a turn's requests go to the front, which queues or refuses them.
        self._turn_seconds = min(0.25, settings.max_queue_wait / 4)
        self._loans: dict[int, _Loan] = {}
        self._ended: list[tuple[int, Ending]] = []
        self._peeked: list[_DeputyExchange] = []
        self._poll = select.epoll()
        self._poll.register(channel, select.EPOLLIN)
        MemoryCap(shares.word_cache).grant(shares.small_job)

    def work(self) -> None:
        loans, orders = self._loans, self._channel.fileno()
        while True:
            events = self._poll.poll()
            turn_ends = monotonic() + self._turn_seconds
            for descriptor, _ in events:
                if descriptor == orders:
                    # In its turn, so that no request that came after a reload is answered as before it.
                    self._answer(turn_ends)
                    self._take_orders()
                elif (loan := loans.get(descriptor)) and (ending := self._look(loan, turn_ends)):
                    self._end(loan, ending)
            self._answer(turn_ends)
            if self._ended:
                self._tell()

    def _look(self, loan: _Loan, turn_ends: float) -> Ending | None:
        """Takes on the request if it is whole, or says why the loan must end."""
        try:
            data = loan.socket.recv(self._peeked_bytes, _PEEK)
            head, end = framing.find_head(data)
            if not head:
                return None if data else Ending.CLOSE
            size = end + head.length
            if size < len(data) or not head.is_usual or head.length > self._longest:
                return Ending.TOO_MUCH
            if size > len(data):
                if size > _BUFFERED_BYTES:
                    loan.wake_at(size)
                return None
            if loan.is_filling:
                loan.wake_at(1)
            body = data[end:]
        except BlockingIOError:
            return None
        except (OSError, framing.NotHttp, MemoryError):
            return Ending.TOO_MUCH
        if size > _SMALL_BYTES or len(self._peeked) == _MOST_TOGETHER:
            self._answer(turn_ends)
        self._peeked.append(exchange := _DeputyExchange(self._served, self._tally, head))
        exchange.loan, exchange.body, exchange.size = loan, body, size
        if size > _SMALL_BYTES:
            self._answer(turn_ends)
        return None

    def _answer(self, turn_ends: float) -> None:
        held: list[_DeputyExchange] = []
        held_until = monotonic() + _HELD_SECONDS
        for each in self._peeked:
            if (now := monotonic()) > held_until:
                self._send(held)
                held, held_until = [], now + _HELD_SECONDS
            if now > turn_ends:
                self._end(each.loan, Ending.TOO_MUCH)
                continue
            # A refusal ends without a pause, and only the chain may be stepped past its end.
            each.loan.used, each.steps = now, itertools.chain(each.live().__await__())
            if self._step(each):
                held.append(each)
        self._peeked.clear()
        self._send(held)

    def _step(self, exchange: _DeputyExchange) -> bool:
        """Whether the request is still this process's to answer."""
        try:
            next(exchange.steps, None)
        except (OSError, Exceeded, MemoryError) as error:
            self._end(exchange.loan, Ending.RETURNED if isinstance(error, _Sampled) else Ending.TOO_MUCH)
            return False
        return True

    def _send(self, held: list[_DeputyExchange]) -> None:
        send, slow = self._receipt.send, monotonic() - _SLOW_SECONDS
        for each in [each for each in held if self._step(each)]:
            loan, closes = each.loan, each.head.closes
            if unsent := send(loan.descriptor, loan.number, each.size, each.opening, each.content, closes):
                self._end(loan, Ending.CLOSE if closes else Ending.RETURNED)
                # At once, since the next reply will overwrite the receipt.
                self._tell(unsent=unsent)
            elif closes:
                with contextlib.suppress(OSError):
                    loan.socket.shutdown(socket.SHUT_WR)
                self._end(loan, Ending.CLOSE)
            elif loan.used < slow:
                self._end(loan, Ending.TOO_MUCH)

    def _end(self, loan: _Loan, ending: Ending) -> None:
        del self._loans[loan.descriptor]
        self._poll.unregister(loan.descriptor)
        loan.socket.close()
        self._ended.append((loan.number, ending))

    def _take_orders(self) -> None:
        while True:
            try:
                order, ancillary, _, _ = self._channel.recvmsg(
                    ORDER.size, socket.CMSG_LEN(4), socket.MSG_DONTWAIT
                )
            except BlockingIOError:
                return
            if not order:
                self._report(0)
                raise ConnectionError
            (number,) = ORDER.unpack(order)
            if number <= 0:
                self._report(-number)
            elif ancillary and ancillary[0][2]:
                descriptor = memoryview(ancillary[0][2]).cast("i")[0]
                self._loans[descriptor] = _Loan(descriptor, number)
                # A request stays in its socket until it is whole, so only new bytes may wake this process.
                self._poll.register(descriptor, select.EPOLLIN | select.EPOLLET)
            else:
                # This process may open no more files.
                self._ended.append((number, Ending.TOO_MUCH))

    def _report(self, connections_back: int) -> None:
        idle_since = monotonic() - _IDLE_SECONDS
        for place, loan in enumerate(list(self._loans.values())):
            if place < connections_back:
                self._end(loan, Ending.RETURNED)
            elif loan.used < idle_since:
                self._end(loan, Ending.TOO_MUCH if loan.is_filling else Ending.RETURNED)
        if self._tally.requests:
            self._tally.count_own_words(self._served.snapshot.models)
        self._tell(self._tally.take())

    def _tell(self, tally: Tally | None = None, unsent: bytes = b"") -> None:
        note = Note(os.getpid(), self._ended, tally, process_time() if tally else 0)
        self._channel.sendall(wire.frame(note, len(unsent)) + unsent)
        self._ended.clear()
