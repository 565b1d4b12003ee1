"""A connection with TLS.

A session would die with the process that holds it, so it stays in the front, which encrypts and decrypts. Its
handshake runs on a thread, and under load a deputy answers its requests through a `Tunnel`.
"""

import asyncio
import contextlib
import ssl
from concurrent.futures import Executor

from tokmap.server.config.settings import Settings
from tokmap.server.http.shortcut.connection import Connection
from tokmap.server.http.shortcut.front import Front
from tokmap.server.http.shortcut.tunnel import Tunnel
from tokmap.server.workers.loans import Ending
from tokmap.server.workers.wire import Chunks

_RECORD_BYTES = 16 << 10
# OpenSSL's buffers never shrink, so no more than this is put in one at a time.
_BUFFERED_BYTES = 32 << 10


def context_of(settings: Settings) -> ssl.SSLContext | None:
    if not settings.ssl_certfile:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_RENEGOTIATION
    try:
        context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile)
    except OSError as error:
        raise OSError(f"--ssl-certfile {settings.ssl_certfile} or its key cannot be used: {error}") from None
    return context


class TlsConnection(Connection):
    # Small replies go out together, so the CPU's caches hold the interpreter for a run of requests.
    _write_behind = _RECORD_BYTES

    def __init__(self, front: Front, context: ssl.SSLContext, handshakes: Executor) -> None:
        super().__init__(front)
        self._handshakes, self._is_secure = handshakes, False
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._tunnel: Tunnel | None = None

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._tunnel:
            self._tunnel.end_input()

    def eof_received(self) -> bool:
        if self._tunnel and not self._reader.unread:
            self._tunnel.end_input()
        return super().eof_received()

    def pause_writing(self) -> None:
        super().pause_writing()
        if self._tunnel:
            self._tunnel.pause_replies()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._tunnel:
            self._tunnel.resume_replies()

    def data_received(self, data: bytes) -> None:
        if self._is_secure:
            self._decrypt(data)
            return
        # The session is the thread's alone until `_go_on`.
        self._pause()
        self._incoming.write(data)
        self._front.loop.run_in_executor(self._handshakes, self._shake_hands).add_done_callback(self._go_on)

    def is_idle(self) -> bool:
        return super().is_idle() and not self._paused

    def _shake_hands(self) -> bool:
        """Whether the handshake is over. OpenSSL works without the interpreter's lock."""
        try:
            self._session.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def _go_on(self, step: asyncio.Future[bool]) -> None:
        super()._write([self._outgoing.read()])
        if step.exception() or self._transport.is_closing():
            self._transport.close()
            return
        self._is_secure = step.result()
        self._resume()
        if self._is_secure:
            self._decrypt(b"")

    def _decrypt(self, data: bytes) -> None:
        incoming, rest, records, has_ended = self._incoming, memoryview(data), [], False
        while not has_ended and (rest or incoming.pending):
            if rest and incoming.pending < _RECORD_BYTES:
                rest = rest[incoming.write(rest[:_BUFFERED_BYTES]) :]
            try:
                records.append(self._session.read(_RECORD_BYTES))
                has_ended = not records[-1]
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError:
                self.abort()
                return
        # Once the tunnel has had no room, later bytes wait behind those that it left.
        plain = self._tunnel.send(records) if self._tunnel and not self._reader.unread else b"".join(records)
        if plain:
            super().data_received(plain)
        if has_ended:
            self.eof_received()

    def _lend(self) -> bool:
        tunnel = Tunnel(self._encrypt, self._end_loan)
        if not self._front.service.deputies.lend(tunnel):
            return False
        self._tunnel = tunnel
        tunnel.resume_replies()
        self._resume()
        return True

    def _end_loan(self, ending: Ending, unsent: bytes, unread: bytes) -> None:
        self._tunnel, self._reader.unread = None, unread + self._reader.unread
        self.take_back(ending, unsent)

    def _write(self, chunks: Chunks) -> None:
        self._encrypt(memoryview(b"".join(chunks)))

    def _encrypt(self, plain: memoryview) -> None:
        encrypted: Chunks = []
        try:
            while plain:
                plain = plain[self._session.write(plain[:_BUFFERED_BYTES]) :]
                encrypted.append(self._outgoing.read())
        except ssl.SSLError:
            self.abort()
        super()._write(encrypted)

    def _close(self) -> None:
        if self._is_secure:
            # Tells the client, and does not wait for its answer.
            with contextlib.suppress(ssl.SSLError):
                self._session.unwrap()
            super()._write([self._outgoing.read()])
        super()._close()
