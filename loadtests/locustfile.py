"""The Locust scenarios. `load.py` and `sizing.py` work out the right answers, and then run this."""

import itertools
import json
import os
import pickle
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gevent
from locust import FastHttpUser, events, task

HEADERS = {"Content-Type": "application/json"}
if key := os.environ.get("TOKMAP_API_KEY"):
    HEADERS["Authorization"] = f"Bearer {key.strip()}"

cases: dict[str, Iterator[tuple[bytes, dict[str, Any]]]] = {}
# A reply equal to one already checked need not be parsed, which would cost more than the server's own work.
right_replies: dict[bytes, bytes] = {}
# Locust's own statistics round to whole milliseconds.
milliseconds: list[float] = []


class Scenario(FastHttpUser):
    abstract = True
    path: str

    @task
    def ask(self) -> None:
        body, expected = next(cases[type(self).__name__])
        with self.client.post(self.path, data=body, headers=HEADERS, catch_response=True) as response:
            if response.status_code != 200:
                response.failure(f"status {response.status_code}")
            elif response.content != right_replies.get(body):
                if expected.items() <= json.loads(response.content).items():
                    right_replies[body] = response.content
                else:
                    response.failure("the answer differs from the reference")


class Prompts(Scenario):
    path = "/encode"


class Chats(Scenario):
    path = "/tokenize"


class Batches(Scenario):
    path = "/encode/batch"


class Decodes(Scenario):
    path = "/decode"


@events.init_command_line_parser.add_listener
def add_option(parser: Any) -> None:
    parser.add_argument("--folder", help="Holds the cases, and takes the summary")


@events.init.add_listener
def load_cases(environment: Any, **_: Any) -> None:
    for name, each in pickle.loads(Path(environment.parsed_options.folder, "cases").read_bytes()).items():
        cases[name] = itertools.cycle(each)
    # gevent's clock stood still during start-up, which would otherwise come out of the run time.
    gevent.get_hub().loop.update_now()


@events.request.add_listener
def record(response_time: float, **_: Any) -> None:
    milliseconds.append(response_time)


@events.quitting.add_listener
def summarize(environment: Any, **_: Any) -> None:
    percentiles = statistics.quantiles(milliseconds, n=100, method="inclusive")
    summary = {"requests": len(milliseconds), "p50_ms": percentiles[49], "p99_ms": percentiles[98]}
    Path(environment.parsed_options.folder, "summary").write_text(json.dumps(summary))
