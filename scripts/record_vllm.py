"""Records vLLM's answers to the suites in tests/chat/suites, and shows where tokmap's differ.

It needs scripts/host_vllm.py running on this machine. Folders, compiled files and whole answers are kept in
a temporary directory, so that a second run asks vLLM nothing and compiles nothing.
"""

import argparse
import fnmatch
import hashlib
import json
import os
import shelve
import shutil
import sys
import tempfile
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import tokmap
from chat import recording
from tokmap.cli.common import first_difference

_KEPT = Path(tempfile.gettempdir()) / "tokmap-suites"


def folder_of(suite):
    """Named by its contents, since vLLM remembers what it has read from a path."""
    _KEPT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_KEPT) as scratch:
        suite.folder(Path(scratch))
        files = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        contents = [(path.name, hashlib.sha256(path.read_bytes()).digest()) for path in files]
        folder = _KEPT / recording.digest(contents)
        if not folder.exists():
            shutil.copytree(scratch, folder, symlinks=True)
    return folder


def engine_arguments(suite, folder):
    arguments = [str(folder), f"--served-model-name={recording.MODEL}", *suite.engine_flags]
    for name, value in suite.settings.items():
        flag = "--" + name.replace("_", "-")
        arguments += (
            [flag] if value is True else [flag, value if isinstance(value, str) else json.dumps(value)]
        )
    return arguments


def engine_answers(client, arguments, requests):
    """vLLM's version, and its status and reply for each request."""
    with shelve.open(str(_KEPT / f"answers-{recording.digest(arguments)}")) as kept:
        keys = [hashlib.sha256(path.encode() + body).hexdigest() for path, body in requests]
        if missing := {key: request for key, request in zip(keys, requests, strict=True) if key not in kept}:
            hosted = client.post("/host", json=arguments).json()
            if "error" in hosted:
                sys.exit(hosted["error"])
            kept["version"] = hosted["version"]
            for key, (path, body) in missing.items():
                reply = client.post(hosted["prefix"] + path, content=body)
                if reply.status_code in (404, 410):
                    sys.exit(f"{path}: {reply.text}")
                kept[key] = reply.status_code, reply.content
        return kept["version"], [kept[key] for key in keys]


def show(tokenizer, request, ours, theirs):
    print(f"\n{request[0]} {request[1].decode()[:1500]}")
    both = [recording.essence(*answer) for answer in (ours, theirs)]
    ids = [
        [] if each == recording.REFUSED else each[0].get("token_ids") or each[0].get("tokens", [])
        for each in both
    ]
    at = 0 if ids[0] == ids[1] else first_difference(ids[0], ids[1])
    for name, answer, essence, each in zip(("tokmap", "vLLM"), (ours, theirs), both, ids, strict=True):
        if answer[0] != 200:
            print(f"  {name}: {answer[0]} {answer[1][:400].decode(errors='replace')}")
        elif ids[0] == ids[1]:
            print(f"  {name}: {str([{**result, 'token_ids': ...} for result in essence])[:600]}")
        else:
            near = each[max(at - 10, 0) : at + 20]
            print(
                f"  {name}: {len(each)} ids, {each[at : at + 3]} at {at}: {tokenizer.decode(near, False)!r}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="Suites' names, or patterns such as '*'")
    parser.add_argument("--port", type=int, default=8911)
    parser.add_argument("--count", type=int, help="Compare this many requests, and record nothing")
    parser.add_argument("--show", type=int, default=3, help="How many differences to print, shortest first")
    parser.add_argument("--compile", action="store_true", help="Compile the folders again")
    options = parser.parse_args()
    os.environ["VLLM_SYSTEM_START_DATE"] = recording.DATE
    headers = {"Content-Type": "application/json", "Connection": "close"}
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{options.port}", headers=headers, timeout=None, trust_env=False
    )
    differs = False
    for suite in recording.suites():
        if any(fnmatch.fnmatch(suite.name, name) for name in options.names):
            differs |= record(client, suite, options)
    sys.exit(differs)


def record(client, suite, options):
    folder, requests = folder_of(suite), suite.requests(options.count)
    version, answers = engine_answers(client, engine_arguments(suite, folder), requests)
    summaries = [recording.summary(*answer) for answer in answers]
    if not options.count:
        facts = {"vllm": version, "model": str(folder), "requests": recording.digest(requests)}
        suite.record.write_text(json.dumps({**facts, "answers": " ".join(summaries)}, indent=0) + "\n")

    file = folder.with_suffix(f".{recording.digest(tokmap.__file__)}.tok")
    if options.compile or not file.exists():
        tokmap.compile(folder, file)
    answer = recording.suite_answerer(suite, file, str(folder))
    ours = [(reply.status, reply.body) for reply in (answer(*request) for request in requests)]
    different = [
        at for at, reply in enumerate(ours) if recording.summary(*reply) != summaries[at] or reply[0] >= 500
    ]
    for at in sorted(different, key=lambda at: len(requests[at][1]))[: options.show]:
        show(tokmap.Tokenizer.open(file), requests[at], ours[at], answers[at])
    refused = summaries.count(recording.REFUSED)
    print(f"{suite.name}: {len(requests)} requests, {refused} refused by vLLM, {len(different)} differ")
    return bool(different)


if __name__ == "__main__":
    main()
