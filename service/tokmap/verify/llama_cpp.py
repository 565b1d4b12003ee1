"""A GGUF header as llama.cpp's own `llama-tokenize` encodes with it."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from tokmap.errors import SourceError, UnsupportedError

PROGRAM = "llama-tokenize"
_TENSOR_COUNT = slice(8, 16)
# A file's size must be a multiple of its alignment, which is at most this in practice.
_PADDING = bytes(4096)


def encode(header: bytes, text: str) -> list[int]:
    """With special tokens only if the model adds a first one, as that program does."""
    if (program := shutil.which(PROGRAM)) is None:
        raise UnsupportedError(f"comparing with a GGUF source needs llama.cpp's {PROGRAM} on the PATH")
    # Without its tensors, and without the key that would send llama.cpp to the other shards.
    alone = bytearray(header.replace(b"\0split.count", b"\0split.total", 1) + _PADDING)
    alone[_TENSOR_COUNT] = bytes(8)
    with tempfile.TemporaryDirectory() as folder:
        model, prompt = Path(folder, "model.gguf"), Path(folder, "prompt")
        model.write_bytes(alone)
        prompt.write_bytes(text.encode())
        command = [program, "--model", str(model), "--file", str(prompt), "--ids", "--no-escape"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode or not done.stdout.strip().endswith("]"):
        raise SourceError(f"{PROGRAM} failed: {' '.join(done.stderr.splitlines()[-3:])[-400:]}")
    ids: list[int] = json.loads(done.stdout[done.stdout.rindex("[") :])
    return ids
