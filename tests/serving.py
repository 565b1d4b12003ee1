"""Starts the real `tokmap serve`, with real workers, on a free loopback port."""

import contextlib
import http.client
import json
import os
import random
import re
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
import trustme
from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "tokmap", "serve"]


def wait_for(condition, seconds=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


class Server:
    def __init__(self, process, log_path, **client_options):
        self.process = process
        self._log_path = log_path
        self.trust = client_options.get("verify")
        self.url = wait_for(self._address, 180)
        self._uds = self.url.partition("unix:")[2]
        if self._uds:
            client_options["transport"] = httpx.HTTPTransport(uds=self._uds)
            self.url = "http://localhost"
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False, **client_options)
        self.get = self.client.get
        self.post = self.client.post

    def _address(self):
        found = re.search(r'Listening on ([^\s"]+)', self.log())
        assert found or self.process.poll() is None, self.log()
        return found and found[1]

    def log(self):
        return self._log_path.read_text()

    def ask(self, path, **fields):
        """Posts the fields as JSON and returns the parsed reply, which must be a 200."""
        response = self.post(path, json=fields)
        assert response.status_code == 200, response.text
        return response.json()

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def send(self, data=b"", *, plain=False):
        """A raw connection on which `data` has been sent. It has TLS if the server has, unless `plain`."""
        if self._uds:
            (connection := socket.socket(socket.AF_UNIX)).connect(self._uds)
            connection.settimeout(60)
        else:
            connection = socket.create_connection(("127.0.0.1", self.client.base_url.port), timeout=60)
        if self.trust and not plain:
            connection = self.trust.wrap_socket(
                connection, server_hostname="127.0.0.1", suppress_ragged_eofs=False
            )
        connection.sendall(data)
        return connection

    def wait_for(self, metric, value, **labels):
        wait_for(lambda: self.metric(metric, **labels) == value)

    @contextlib.contextmanager
    def paused(self):
        """Stops the workers, so that jobs stay where they are."""
        workers = self.workers()
        for worker in workers:
            worker.suspend()
        yield workers
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.resume()

    def workers(self):
        """The workers are the children of the server's one child, which forks them."""
        return [
            worker for child in psutil.Process(self.process.pid).children() for worker in child.children()
        ]


@contextlib.contextmanager
def serve(*arguments, env=None, preexec_fn=None, prefix=(), **client_options):
    """`with serve(support.compiled("gpt2"), "--workers", 2) as server:`. One worker unless told."""
    defaults = {"TOKMAP_PORT": "0", "TOKMAP_WORKERS": "1"}
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*prefix, *COMMAND, *map(str, arguments)],
            stdout=log,
            stderr=log,
            env=os.environ | defaults | (env or {}),
            preexec_fn=preexec_fn,
        )
        try:
            server = Server(process, Path(log.name), **client_options)
            with contextlib.closing(server.client):
                yield server
            # The server hides such a fault from its clients.
            assert not re.search(r"tokmap-\w+ stopped on \w+", server.log())
        finally:
            process.kill()
            process.wait()


def certificate(folder):
    """The flags that turn TLS on, and the options for a client that trusts the server."""
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / "cert")
    issued.private_key_pem.write_to_path(folder / "key")
    return ["--ssl-certfile", folder / "cert", "--ssl-keyfile", folder / "key"], {"verify": trust}


# A chat whose first message is "spin" never ends.
SPINNING_TEMPLATE = (
    "{% if messages[0].content == 'spin' %}"
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    "{% endif %}{% for message in messages %}<{{ message.role }}>{{ message.content }}{% endfor %}"
    "{{ tools[0].function.name if tools }}"
)
SPIN = {"messages": [{"role": "user", "content": "spin"}]}

_WORDS = ["the", "quick", "Brown", "fox's", "1984", "tokenization", "naïve", "你好世界", "Привет", "🙂"]
_WORDS += ["e\u0301", '","', "],[", *',."\\[]{}\n\t']


def text(characters, seed=0):
    """Words of several scripts, with the characters that JSON escapes or gives a meaning."""
    words = random.Random(seed).choices(_WORDS, k=characters // 2 + 1)
    return " ".join(words)[:characters]


def request_bytes(path, body, *headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: test", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def read_reply(connection):
    """The status and parsed body of the next reply on a raw socket."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    body = response.read()
    return response.status, json.loads(body) if body.startswith(b"{") else body


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
