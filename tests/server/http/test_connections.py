"""Listening, TLS, and more connections than the server may have files."""

import contextlib
import resource
import socket
import ssl
import subprocess

import httpx
import psutil
import pytest

import support
from serving import COMMAND, certificate, read_reply, request_bytes, serve, text

HI = request_bytes("/count", {"text": "Hi"})


def limit_files(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_server_with_512_files_answers_5000_clients_that_never_close(gpt2):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 6000:
        support.unavailable("this process may not open 5,000 connections")
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 6000), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        server = stack.enter_context(serve(gpt2, "--workers", 2, preexec_fn=limit_files(256, 512)))
        for _ in range(100):
            connections = [stack.enter_context(server.send(HI)) for _ in range(50)]
            assert [read_reply(connection) for connection in connections] == [(200, {"count": 1})] * 50
            with server.send(b"GET /ready HTTP/1.1\r\n\r\n") as probe:
                assert read_reply(probe)[0] == 200
        assert server.metric("tokmap_process_max_fds") == 512
        assert 256 < server.metric("tokmap_connections") < 512
        assert server.metric("tokmap_connections_shed_total", state="idle") > 4500
        assert server.metric("tokmap_connections_shed_total", state="new") == 0
        assert server.log().count("limit of 512 open files") == 1
        # The newest are the ones that are kept.
        connections[-1].sendall(HI)
        assert read_reply(connections[-1])[0] == 200


def test_a_connection_with_a_request_in_it_is_never_shed(gpt2):
    with serve(gpt2, preexec_fn=limit_files(160, 160)) as server, contextlib.ExitStack() as stack:
        front = psutil.Process(server.process.pid)
        front.suspend()
        connections = [stack.enter_context(server.send(HI)) for _ in range(600)]
        front.resume()
        assert {read_reply(connection)[0] for connection in connections} == {200}


def test_the_address_of_all_interfaces_in_ipv6_takes_ipv4_too(gpt2):
    with serve(gpt2, "--host", "::") as server, server.send(HI) as connection:
        assert read_reply(connection)[0] == 200


def test_a_live_servers_unix_socket_is_not_taken(gpt2, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    with serve(gpt2, "--uds", path) as server:
        second = subprocess.run(
            [*COMMAND, gpt2, "--workers=1", "--uds", path], capture_output=True, text=True, timeout=60
        )
        assert (second.returncode, "Another server is listening" in second.stderr) == (1, True)
        assert server.ask("/count", text="Hi") == {"count": 1}


@pytest.fixture(scope="module")
def secure(gpt2, tmp_path_factory):
    flags, options = certificate(tmp_path_factory.mktemp("tls"))
    with serve(gpt2, *flags, **options) as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.mark.parametrize("size", [10, 16_384, 300_000])
def test_tls(secure, ids_of, size):
    assert secure.url.startswith("https://")
    assert secure.ask("/encode", text=text(size))["ids"] == ids_of(text(size))


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_tls_takes_a_pipeline_and_ends_cleanly(secure, version):
    secure.trust.maximum_version = version
    with secure.send() as client:
        client.sendall(HI * 500 + request_bytes("/count", {"text": "Hi"}, "Connection: close"))
        assert client.makefile("rb").read().count(b'{"count":1}') == 501


def test_a_failed_handshake_harms_no_one(secure):
    with secure.send(HI, plain=True) as plain, contextlib.suppress(ConnectionResetError):
        assert b"HTTP" not in plain.makefile("rb").read()
    with secure.send(b"\x16\x03\x01\x02", plain=True) as unfinished:
        unfinished.shutdown(socket.SHUT_WR)
        assert unfinished.recv(1) == b""
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx.get(f"{secure.url}/health", trust_env=False)
    assert secure.get("/health").status_code == 200
