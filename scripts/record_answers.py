"""Records an engine's answers to the suites in tests/chat/suites, and shows where tokmap's differ.

It needs the engine's host, such as scripts/host_vllm.py, running on this machine. `POST /host` with the
engine's arguments must answer with `prefix`, under which that server's routes then are, and `version`.
Folders, compiled files and whole answers are kept in a temporary directory, so that a second run asks the
engine nothing and compiles nothing.
"""

import argparse
import collections
import dataclasses
import fnmatch
import hashlib
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import tokmap
from chat import recording

_KEPT = Path(tempfile.gettempdir()) / "tokmap-suites"
_MOST_DRAWN = 3
_WHOLE_ANSWERS, _LONGEST_WHOLE = 3, 2500


def folder_of(suite):
    """Named by its contents, since an engine remembers what it has read from a path."""
    _KEPT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_KEPT) as scratch:
        suite.folder(Path(scratch))
        files = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        contents = [(path.name, hashlib.sha256(path.read_bytes()).digest()) for path in files]
        folder = _KEPT / recording.digest(contents)
        if not folder.exists():
            shutil.copytree(scratch, folder, symlinks=True)
    return folder


class HostedEngine:
    """The engine's server for one suite. It is started when an answer is first missing."""

    def __init__(self, suite, folder, port):
        self._oracle, self._arguments = recording.ORACLES[suite.engine], suite.engine_arguments(folder)
        self._client = httpx.Client(
            base_url=f"http://127.0.0.1:{port or self._oracle.port}",
            headers={"Content-Type": "application/json", "Connection": "close"},
            timeout=None,
            trust_env=False,
        )
        self._prefix = None
        name = f"{suite.engine}-{self._oracle.version}-{recording.digest(self._arguments)}.sqlite"
        self._kept = sqlite3.connect(_KEPT / name, isolation_level=None)
        self._kept.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, status, body)"
        )

    def answer(self, path, body):
        key = hashlib.sha256(path.encode() + body).digest()
        if known := self._kept.execute("SELECT status, body FROM answers WHERE key = ?", [key]).fetchone():
            return known
        self._prefix = self._prefix or self._host()
        reply = self._client.post(self._prefix + path, content=body)
        if reply.status_code in (404, 410):
            sys.exit(f"{path}: {reply.text}")
        self._kept.execute("REPLACE INTO answers VALUES (?, ?, ?)", [key, reply.status_code, reply.content])
        return reply.status_code, reply.content

    def _host(self):
        hosted = self._client.post("/host", json=self._arguments).json()
        if hosted.get("version") != self._oracle.version:
            sys.exit(hosted.get("error") or f"The host has {hosted['version']}, not {self._oracle.version}")
        return hosted["prefix"]


def draw_for_record(suite, engine):
    """Draws until the suite is full, leaving out the refusals past its share. Only the engine decides."""
    words, left, refusals_left = [], suite.count, int(suite.count * recording.MOST_REFUSED)
    requests = suite.requests(_MOST_DRAWN * suite.count)
    for request in requests:
        status, body = engine.answer(*request)
        refusals_left -= status != 200
        is_kept = status == 200 or refusals_left >= 0
        words.append(recording.summary(status, body) if is_kept else recording.LEFT_OUT)
        if not (left := left - is_kept):
            return requests[: len(words)], words
    sys.exit(f"{suite.name}: the engine refuses nearly all of it; draw requests that this model takes")


def write_record(suite, folder, requests, words, answers):
    short = [at for at, (status, body) in enumerate(answers) if status == 200 and len(body) < _LONGEST_WHOLE]
    answered = (at for at, (status, _) in enumerate(answers) if status == 200)
    whole = short[:_WHOLE_ANSWERS] or [min(answered, key=lambda at: len(answers[at][1]))]
    fields = {
        "version": recording.ORACLES[suite.engine].version,
        "model": str(folder),
        "requests": recording.digest(requests),
        "answers": " ".join(words),
        "whole": {at: recording.essence(answers[at][1]) for at in whole},
    }
    lines = (f'"{name}": {json.dumps(value, separators=(",", ":"))}' for name, value in fields.items())
    suite.record.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def show(file, request, ours, theirs):
    print(f"\n{request[0]} {request[1].decode()[:1500]}")
    if ours[0] == theirs[0] == 200:
        essences = recording.essence(ours[1]), recording.essence(theirs[1])
        print(recording.difference(tokmap.Tokenizer.open(file), *essences))
    else:
        for name, (status, body) in (("tokmap", ours), ("engine", theirs)):
            print(f"  {name}: {status} {'' if status == 200 else body[:400].decode(errors='replace')}")


def ask(suite, folder, options):
    """The requests, the words for their record unless they are fresh ones, and the engine's answers."""
    engine, words = HostedEngine(suite, folder, options.port), None
    with suite.beside(folder):
        if options.fresh:
            # A suite's name is the seed of its requests.
            requests = dataclasses.replace(suite, name=f"{suite.name} {options.seed}").requests(options.fresh)
        else:
            requests, words = draw_for_record(suite, engine)
        return requests, words, [engine.answer(*request) for request in requests]


def compare(suite, options):
    """Whether tokmap agrees on every request drawn, those left out of the record too."""
    folder = folder_of(suite)
    requests, words, answers = ask(suite, folder, options)
    crashes = collections.Counter(
        body[:300].decode(errors="replace")
        for status, body in answers
        if status >= 500 and not any(re.search(known.encode(), body) for known in suite.crashes)
    )
    for message, count in crashes.items():
        print(f"{suite.name}: {count} crashes of the engine that the suite does not list: {message}")
    if words and not crashes:
        write_record(suite, folder, requests, words, answers)

    file = folder.with_suffix(f".{recording.digest(tokmap.__file__)}.tok")
    if options.compile or not file.exists():
        tokmap.compile(folder, file)
    answer = suite.answerer(file, str(folder))
    ours = [(reply.status, reply.body) for reply in (answer(*request) for request in requests)]
    different = [
        at
        for at in range(len(requests))
        if not recording.agrees(recording.summary(*ours[at]), recording.summary(*answers[at]))
    ]
    for at in sorted(different, key=lambda at: len(requests[at][1]))[: options.show]:
        show(file, requests[at], ours[at], answers[at])
    statuses = sorted(collections.Counter(status for status, _ in answers).items())
    counts = ", ".join(f"{count} x {status}" for status, count in statuses)
    print(f"{suite.name}: {suite.engine} gave {counts}; {len(different)} differ", flush=True)
    return not different and not crashes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="Suites' names, or patterns such as '*'")
    parser.add_argument("--engine", choices=recording.ORACLES, help="Only this engine's suites")
    parser.add_argument("--port", type=int, help="The host's port, if it is not the usual one")
    parser.add_argument("--fresh", type=int, help="Compare this many new requests of each; record nothing")
    parser.add_argument("--seed", default="fresh", help="Of the new requests")
    parser.add_argument("--show", type=int, default=3, help="How many differences to print, shortest first")
    parser.add_argument("--compile", action="store_true", help="Compile the folders again")
    options = parser.parse_args()
    os.environ["VLLM_SYSTEM_START_DATE"] = recording.DATE
    chosen = [
        suite
        for suite in recording.suites()
        if options.engine in (None, suite.engine)
        and any(fnmatch.fnmatch(suite.name, name) for name in options.names)
    ]
    if not chosen:
        sys.exit("No suite has such a name")
    agreed = [compare(suite, options) for suite in chosen]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
