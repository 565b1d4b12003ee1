"""Runs an operation beside its own estimate of what that costs."""

import functools
import time
from pathlib import Path
from typing import NamedTuple

import support
from serving import SPINNING_TEMPLATE
from tokmap.server import allocator
from tokmap.server.api.call import Call, Headers, run
from tokmap.server.api.routes import TASKS
from tokmap.server.config.settings import Settings
from tokmap.server.models.catalog import Catalog

MODELS = ["gpt2", "bert", "t5"]


class Cost(NamedTuple):
    seconds: float
    memory: int
    reply: int


def measure(path, body, laps=1):
    """The status, the estimate and the real cost. Time is the thread's own, at its best lap."""
    # The first run fills the caches, which have a budget of their own.
    _run(path, body)
    allocator.keep_free(4 << 20)
    allocator.release_free()
    Path("/proc/self/clear_refs").write_text("5")
    before = _status()
    seconds, call, reply = _run(path, body)
    after = _status()
    growth = after["VmHWM"] - before["VmRSS"] - (after["RssFile"] - before["RssFile"])
    seconds = min([seconds, *(_run(path, body)[0] for _ in range(laps - 1))])
    return reply.status, Cost(call.seconds, call.memory, call.reply), Cost(seconds, growth, len(reply.body))


@functools.cache
def _served():
    sources = tuple(f"{name}={support.compiled(name)}" for name in MODELS)
    settings = Settings(sources=sources, chat_template=SPINNING_TEMPLATE, max_model_len=1 << 30)
    return settings, Catalog(settings)


def _run(path, body):
    call = Call(body, Headers(query=b"model=gpt2", path_parameter="gpt2"), *_served())
    started = time.thread_time()
    reply = run(TASKS[path], call)
    return time.thread_time() - started, call, reply


def _status():
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    return {words[0][:-1]: int(words[1]) * 1024 for words in lines if words[-1] == "kB"}
