"""Measures the units of work behind `tokmap.runtime.costs.rates`, and fails if one costs more than is stated.

python -m loadtests.rates MODEL.tok
"""

import sys
import time
import tracemalloc

import msgspec
import numpy as np

from tokmap import _kernels, loading
from tokmap.engines.vllm import messages
from tokmap.runtime import encode
from tokmap.runtime.costs import rates

COUNT = 20_000


def works(model):
    """By rate, the worst work known of COUNT units."""
    text = ("\x01" * (COUNT - 4) + "🙂").encode()
    nested = b"[" + b",".join([b"[[[[]]]]"] * (COUNT // 9)) + b"]"
    ids = np.arange(COUNT, dtype=np.uint32) + 1000
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": {}}}
    chat = [{"role": "assistant", "tool_calls": [call]}] * (COUNT // 9)
    return {
        "TEXT_BYTE": lambda: msgspec.json.encode("".join([text.decode(), "a"])),
        "JSON_BYTE": lambda: msgspec.json.decode(nested),
        "ID": lambda: _kernels.ids_to_json(np.array(ids.tolist(), np.uint32)),
        "VALUE": lambda: messages.rewritten(chat, as_parts=True, knows_developer=False),
        "ITEM": lambda: [*map(_kernels.ids_to_json, encode.batch_ids(model, ["a"] * COUNT, True, threads=1))],
        "ENCODING": lambda: [
            (each.offsets, each.tokens, each.padded(4, pad_id=0).attention_mask)
            for each in encode.batch_full(model, ["a b"] * COUNT, True, truncate=3, threads=1)
        ],
    }


def measure(work):
    """The seconds and the bytes of one unit."""
    laps = []
    for _ in range(5):
        started = time.thread_time()
        work()
        laps.append(time.thread_time() - started)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return rates.Rate(min(laps) / COUNT, peak // COUNT)


if __name__ == "__main__":
    exceeded = False
    for name, work in works(loading.open_compiled(sys.argv[1])).items():
        (seconds, memory), stated = measure(work), getattr(rates, name)
        print(f"{name:10} {seconds:.1e} of {stated.seconds:.1e} s, {memory} of {stated.memory} bytes")
        exceeded |= seconds > stated.seconds or memory > stated.memory
    sys.exit(exceeded)
