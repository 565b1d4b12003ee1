"""Opens the sockets that the server listens on."""

import contextlib
import errno
import socket
from collections.abc import Iterator
from pathlib import Path

from tokmap.server.config.settings import Settings

BACKLOG = 2048


@contextlib.contextmanager
def listening(settings: Settings) -> Iterator[list[socket.socket]]:
    with contextlib.ExitStack() as stack:
        if settings.uds:
            yield [stack.enter_context(_on_path(Path(settings.uds)))]
        else:
            yield [stack.enter_context(each) for each in _on_port(settings.host, settings.port)]


def address_of(listener: socket.socket, has_tls: bool) -> str:
    if listener.family == socket.AF_UNIX:
        return f"unix:{listener.getsockname()}"
    host, port = listener.getsockname()[:2]
    return f"{'https' if has_tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def _on_port(host: str, port: int) -> Iterator[socket.socket]:
    """One for each address of the host that this machine has. `::` takes IPv4 too."""
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    addresses = {address: family for family, _, _, _, address in found}
    if host == "::" and not socket.has_dualstack_ipv6():
        addresses = {("0.0.0.0", port): socket.AF_INET}
    missing = 0
    for (name, _, *rest), family in addresses.items():
        both = host == "::" and family == socket.AF_INET6
        try:
            listener = socket.create_server(
                (name, port, *rest), family=family, backlog=BACKLOG, dualstack_ipv6=both
            )
        except OSError as error:
            missing += 1
            if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT) and missing < len(addresses):
                continue
            raise
        # Connections inherit it, also those that go straight to a deputy.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        yield listener


def _on_path(path: Path) -> socket.socket:
    """Takes the place of a socket that a dead server left, but never of a live one."""
    mode = 0o666
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as trial:
            trial.setblocking(False)
            if trial.connect_ex(str(path)) != errno.ECONNREFUSED:
                raise OSError(errno.EADDRINUSE, "Another server is listening on this socket", str(path))
        mode = path.stat().st_mode
        path.unlink()
    listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=BACKLOG)
    path.chmod(mode)
    return listener
