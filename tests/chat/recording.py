"""Suites of seeded requests, vLLM's recorded answers to them, and tokmap's own.

Each module in `suites/` has a list SUITES. scripts/record_vllm.py writes `recorded/NAME.json`, which holds a
digest of each answer, and test_recorded.py replays it.
"""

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

import tokmap
from tokmap.server.api.call import Call, Headers, run
from tokmap.server.api.routes import TASKS
from tokmap.server.config.settings import Settings
from tokmap.server.models.catalog import Catalog

CHAT = "/v1/chat/completions/render"
COMPLETION = "/v1/completions/render"
MODEL = "m"
# Where scripts/host_vllm.py stops its clock.
DATE = "2026-03-14"
REFUSED = "refused"
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Suite:
    name: str
    # Fills an empty folder as the Hub would. Suites that have the same function share one compiled file.
    folder: Callable[[Path], None]
    # Draws a route's path and a body.
    request: Callable[[random.Random], tuple[str, dict]]
    count: int = 200
    # Fields of Settings, which vLLM is given as the flags of the same names.
    settings: dict = field(default_factory=dict)
    engine_flags: tuple[str, ...] = ("--enable-auto-tool-choice", "--tool-call-parser=hermes")
    # Replayed only under TOKMAP_TEST_FULL.
    slow: bool = False

    def requests(self, count=None):
        drawn = (self.request(random.Random(f"{self.name} {seed}")) for seed in range(count or self.count))
        return [(path, json.dumps(body, ensure_ascii=False).encode()) for path, body in drawn]

    @property
    def record(self):
        return _HERE / "recorded" / f"{self.name}.json"


def suites():
    names = sorted(path.stem for path in (_HERE / "suites").glob("*.py"))
    return [suite for name in names for suite in importlib.import_module(f"chat.suites.{name}").SUITES]


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def essence(status, body):
    """What of a reply has to be the same as vLLM's."""
    if status != 200:
        return REFUSED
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
    return kept


def summary(status, body):
    return digest(essence(status, body)) if status == 200 else REFUSED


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
    return lambda path, body: run(*TASKS[path], Call(body, Headers(), settings, models))


def suite_answerer(suite, file, engine_model):
    return answerer(file, engine_model=engine_model, **suite.settings)
