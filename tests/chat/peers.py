"""vLLM's Rust renderer and real clients, which scripts/install_chat_peers.py installs."""

import contextlib
import importlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx

import support
from serving import wait_for

_HOW = "is not installed: run scripts/install_chat_peers.py"
_CONFIGS = {
    "qwen": ("qwen2", {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}),
    "llama3": ("llama", {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}),
}
MAX_LENGTH = 4096


def client_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        support.unavailable(f"{name} {_HOW}")


def model_folder(parent, name, template):
    """A folder as the Hub would hold it, around one of the shared tokenizers."""
    model_type, tokens = _CONFIGS[name]
    folder = parent / name
    folder.mkdir()
    (folder / "tokenizer.json").symlink_to(support.tokenizer_json(name))
    (folder / "tokenizer_config.json").write_text(json.dumps({**tokens, "chat_template": template}))
    config = {"model_type": model_type, "max_position_embeddings": MAX_LENGTH, "vocab_size": 152064}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@contextlib.contextmanager
def vllm_rs(folder, *more):
    """An httpx client of `vllm-rs render`, which serves the folder under the folder's name."""
    program = Path(sys.executable).with_name("vllm-rs")
    if not program.exists():
        support.unavailable(f"vllm-rs {_HOW}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--port={port} --max-model-len={MAX_LENGTH} --served-model-name={folder.name}"
    options += " --tool-call-parser=hermes --trust-request-chat-template"
    command = [program, "render", folder, *options.split(), *more]
    process = subprocess.Popen(command, env=os.environ | {"VLLM_LOGGING_LEVEL": "ERROR"})
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            wait_for(lambda: _answers(client, process))
            yield client
    finally:
        process.kill()
        process.wait()


def _answers(client, process):
    assert process.poll() is None, "vllm-rs has exited"
    with contextlib.suppress(httpx.TransportError):
        return client.get("/health").is_success
