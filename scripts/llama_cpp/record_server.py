"""Records llama-server's answers for the tests, and prints its prompts.

PYTHONPATH=tests python -m scripts.llama_cpp.record_server PREFIX
"""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

from llama_cpp import chats


@contextlib.contextmanager
def llama_server(prefix: Path, model: Path) -> Iterator[httpx.Client | None]:
    """None if it does not start."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [prefix / "bin/llama-server", "-m", model, "--host", "127.0.0.1", "--port", str(port)]
    with (
        subprocess.Popen(
            [*command, "--no-warmup", "-t", "1", "--log-disable"], stderr=subprocess.DEVNULL
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            while process.poll() is None and not _is_ready(client):
                time.sleep(0.1)
            yield client if process.poll() is None else None
        finally:
            process.kill()


def _is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx.TransportError:
        return False


def main(prefix: Path, folder: Path) -> None:
    model, recorded, prompts = folder / "model.gguf", {}, {}
    with llama_server(prefix, chats.write_model(model)) as client:
        replies = [client.post(path, json=body).json() for path, body in chats.text_requests()]
        recorded["texts"] = " ".join(chats.digest(*reply.values()) for reply in replies)
    for name, path in ({"none": None} | chats.templates()).items():
        with llama_server(prefix, chats.write_model(model, path and path.read_text())) as client:
            if client:
                replies = [client.post("/apply-template", json=body).json() for body in chats.CHATS.values()]
                recorded[name] = " ".join(
                    chats.digest(each["prompt"]) if "prompt" in each else "-" for each in replies
                )
                prompts[name] = replies
    chats.RECORDED.write_text(json.dumps(recorded, indent=0) + "\n")
    print(json.dumps(prompts, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
