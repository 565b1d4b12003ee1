"""What the front process and a deputy tell each other of the connections that the deputy has on loan.

A deputy only peeks at a request until the reply is ready, so whatever it has not answered is still in the
socket. Then it takes the request out and sends the reply, and the kernel itself writes how far each of those
two steps got into memory that the front shares. So the front can finish the work of a deputy that was killed
at any instant, and neither loses a request nor answers one twice.
"""

import contextlib
import ctypes
import enum
import mmap
import os
import socket
import struct

import msgspec

from tokmap.server.metrics.tally import Tally
from tokmap.server.workers.worker import SMALL_REPLY_BYTES

MAX_BODY_BYTES = 1 << 20
# From the front. Above zero, the number of a loan, whose descriptor comes with it. Otherwise a call for a
# report, and for that many connections back. The very first order brings the Receipt's file instead.
ORDER = struct.Struct("=q")

# A Receipt starts with 64-bit words: the loan, whether its connection is to close, and two `struct mmsghdr`,
# each followed by its one `struct iovec`. The reply's bytes come after them.
_LOAN, _CLOSES, _TAKE, _SEND = 0, 1, 2, 12
_IOV, _IOV_COUNT, _DONE, _BASE, _WANTED = 2, 3, 7, 8, 9
_REPLY = 256
_RECEIPT_BYTES = SMALL_REPLY_BYTES + (64 << 10)
# With MSG_TRUNC, TCP drops the request without copying it.
_TAKING, _SENDING = int(socket.MSG_DONTWAIT | socket.MSG_TRUNC), int(socket.MSG_DONTWAIT)


class Ending(enum.IntEnum):
    """Why a connection comes back."""

    RETURNED = 1
    # Its request is not one for a deputy, so its next ones may not be either.
    TOO_MUCH = 2
    CLOSE = 3


class Note(msgspec.Struct, array_like=True):
    """From a deputy. The message's body is what is unsent of a reply on the last of the `ended` loans."""

    pid: int
    ended: list[tuple[int, Ending]]
    # Only in a report.
    tally: Tally | None = None
    cpu_seconds: float = 0


class Receipt:
    """The last reply that a deputy began to send."""

    @staticmethod
    def new_file() -> int:
        descriptor = os.memfd_create("tokmap-receipt")
        os.ftruncate(descriptor, _RECEIPT_BYTES)
        return descriptor

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _RECEIPT_BYTES)
        self._words = memoryview(self._memory)[:_REPLY].cast("Q")

    def prepare_to_send(self) -> None:
        """In the deputy, whose addresses these are."""
        libc, start, words = ctypes.CDLL(None), _address(self._memory), self._words
        # Unlike `recv` and `send`, these two put their count in memory before the process can be killed.
        self._recvmmsg, self._sendmmsg = libc.recvmmsg, libc.sendmmsg
        self._take, self._send = ctypes.c_void_p(start + 8 * _TAKE), ctypes.c_void_p(start + 8 * _SEND)
        self._dropped = mmap.mmap(-1, 2 * MAX_BODY_BYTES)
        for message, base in (_TAKE, _address(self._dropped)), (_SEND, start + _REPLY):
            words[message + _IOV], words[message + _IOV_COUNT] = start + 8 * (message + _BASE), 1
            words[message + _BASE] = base

    def send(self, descriptor: int, loan: int, request_size: int, reply: bytes, closes: bool) -> bytes:
        """Takes the request out of the socket and sends the reply. Returns what there was no room for."""
        words, size = self._words, len(reply)
        words[_LOAN] = words[_TAKE + _DONE] = words[_SEND + _DONE] = 0
        words[_CLOSES], words[_TAKE + _WANTED], words[_SEND + _WANTED] = closes, request_size, size
        self._memory[_REPLY : _REPLY + size] = reply
        words[_LOAN] = loan
        self._recvmmsg(descriptor, self._take, 1, _TAKING, None)
        self._sendmmsg(descriptor, self._send, 1, _SENDING)
        return reply[words[_SEND + _DONE] :]

    def settle(self, loan: int, descriptor: int) -> tuple[Ending, bytes]:
        """In the front, once the deputy is gone: how a loan has ended, and what is unsent of its reply."""
        words = self._words
        if loan != words[_LOAN]:
            return Ending.RETURNED, b""
        with contextlib.suppress(OSError):
            os.read(descriptor, words[_TAKE + _WANTED] - words[_TAKE + _DONE])
        unsent = self._memory[_REPLY + words[_SEND + _DONE] : _REPLY + words[_SEND + _WANTED]]
        return Ending.CLOSE if words[_CLOSES] else Ending.RETURNED, unsent


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
