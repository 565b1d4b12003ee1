"""Suites of seeded requests, an engine's recorded answers to them, and tokmap's own.

Each module in `suites/` has a list SUITES. scripts/record_answers.py writes `recorded/NAME.json`, and
test_recorded.py replays it. A record has a word for each request: a digest of the engine's ids, or the status
and kind of its error. It also has a few answers whole, so that a failure can show what was expected.
"""

import contextlib
import functools
import hashlib
import importlib
import json
import os
import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import tokmap
from tokmap.cli.common import first_difference
from tokmap.server.api.call import Call, Headers, run
from tokmap.server.api.routes import TASKS
from tokmap.server.config.settings import Settings
from tokmap.server.models.catalog import Catalog

CHAT = "/v1/chat/completions/render"
COMPLETION = "/v1/completions/render"
MODEL = "m"
# Where scripts/host_vllm.py stops its clock.
DATE = "2026-03-14"
# Stands in a record for a request that was left out, since the suite had its share of refusals.
LEFT_OUT = "-"
MOST_REFUSED = 1 / 5
_HERE = Path(__file__).parent


class Oracle(NamedTuple):
    """An engine's own code, behind scripts/host_NAME.py."""

    version: str
    port: int


ORACLES = {"vllm": Oracle("0.36.0", 8911), "sglang": Oracle("1.0.1", 8912)}


@dataclass(frozen=True)
class Suite:
    name: str
    # Fills an empty folder as the Hub would. Suites that have the same function share one compiled file.
    folder: Callable[[Path], None]
    # Draws a route's path and a body.
    request: Callable[[random.Random], tuple[str, dict]]
    count: int = 200
    # Fields of Settings, which the engine is given as the flags of the same names.
    settings: dict = field(default_factory=dict)
    engine_flags: tuple[str, ...] = ("--enable-auto-tool-choice", "--tool-call-parser=hermes")
    engine: str = "vllm"
    # Patterns for the messages of the engine's known crashes. Any other 5xx stops a recording.
    crashes: tuple[str, ...] = ()
    # Provides what the engine needs beside the folder while it is recorded, such as the model's own code.
    beside: Callable[[Path], contextlib.AbstractContextManager] = contextlib.nullcontext
    # Replayed only by `make test-full`.
    slow: bool = False

    def requests(self, count=None):
        drawn = (self.request(random.Random(f"{self.name} {seed}")) for seed in range(count or self.count))
        return [(path, json.dumps(body, ensure_ascii=False).encode()) for path, body in drawn]

    def engine_arguments(self, folder):
        arguments = [str(folder), f"--served-model-name={MODEL}", *self.engine_flags]
        for name, value in self.settings.items():
            arguments.append("--" + name.replace("_", "-"))
            if value is not True:
                arguments.append(value if isinstance(value, str) else json.dumps(value))
        return arguments

    def answerer(self, file, engine_model):
        named = {} if self.engine == "vllm" else {"engine": self.engine}
        return answerer(file, engine_model=engine_model, **named, **self.settings)

    @property
    def record(self):
        return _HERE / "recorded" / f"{self.name}.json"


def suites():
    names = sorted(path.stem for path in (_HERE / "suites").glob("*.py"))
    return [suite for name in names for suite in importlib.import_module(f"chat.suites.{name}").SUITES]


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def essence(body):
    """What of a successful reply has to be the same as the engine's."""
    reply = json.loads(body)
    return [_essence(result) for result in (reply if isinstance(reply, list) else [reply])]


def _essence(result):
    names = ("token_ids", "token_offsets", "tokens", "token_strs", "max_model_len", "prompt", "input_tokens")
    kept = {name: result[name] for name in names if result.get(name) is not None}
    if "sampling_params" in result:
        # vLLM leaves out a value that is its default.
        kept["max_tokens"] = result["sampling_params"].get("max_tokens", 16)
    if features := result.get("features"):
        kept["hashes"] = features["mm_hashes"]
        places = features["mm_placeholders"].values()
        kept["places"] = [
            (place["offset"], place["length"], place["is_embed"]) for kind in places for place in kind
        ]
    assert kept, f"nothing in this reply is compared: {result}"
    return kept


def summary(status, body):
    """The word that a record has for this reply."""
    if status == 200:
        return digest(essence(body))
    error = json.loads(body) if body.startswith(b"{") else {}
    error = error["error"] if isinstance(error.get("error"), dict) else error
    return f"{status}:{error.get('type', '')}".replace(" ", "_")


def status_of(word):
    return int(word.partition(":")[0]) if ":" in word else 200


def agrees(ours, theirs):
    """Compares two summaries. A request that crashes the engine gets no ids, so tokmap has to refuse it.

    The kind of an error is not compared: it only says which of the engine's layers noticed the fault.
    """
    if (status := status_of(theirs)) == 200:
        return ours == theirs
    return status_of(ours) == (400 if status >= 500 else status)


def ids_of(results):
    return results[0].get("token_ids") or results[0].get("tokens") or []


def difference(tokenizer, ours, theirs):
    """Two lines on where the essences of two replies part."""
    both = {"tokmap": ours, "engine": theirs}
    if ids_of(ours) == ids_of(theirs):
        shown = {name: [result | {"token_ids": ...} for result in each] for name, each in both.items()}
        return "\n".join(f"  {name}: {str(each)[:600]}" for name, each in shown.items())
    at, lines = first_difference(ids_of(ours), ids_of(theirs)), []
    for name, ids in zip(both, map(ids_of, both.values()), strict=True):
        near = tokenizer.decode(ids[max(at - 10, 0) : at + 20], False)
        lines.append(f"  {name}: {len(ids)} ids, {ids[at : at + 3]} at {at}: {near!r}")
    return "\n".join(lines)


@functools.cache
def compiled(fill):
    folder = Path(tempfile.mkdtemp(dir=os.environ["TOKMAP_TEST_SCRATCH"]))
    fill(folder)
    tokmap.compile(folder, folder / "model.tok")
    return folder / "model.tok"


def answerer(file, **flags):
    """A function from a path and a body to the reply, made by the route's operation in this process."""
    settings = Settings(sources=(f"{MODEL}={file}",), **flags)
    models = Catalog(settings)
    return lambda path, body: run(TASKS[path], Call(body, Headers(), settings, models))
