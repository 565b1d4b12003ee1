"""The routes give the answers that each engine's own Python code gave."""

import collections
import json
import re

import pytest

import tokmap
from chat import recording

SUITES = recording.suites()
_FORMATS = re.compile(r"harmony|mistral(?!_regex)|deepseek_v\d+|ergo|kimi_k3|qwen4")
_APIS = ("chat", "messages", "responses")


def parameter(suite):
    return pytest.param(suite, id=suite.name, marks=[pytest.mark.full] * suite.slow)


@pytest.mark.parametrize("suite", [*map(parameter, SUITES)])
def test_the_recorded_answers(suite, monkeypatch):
    monkeypatch.setenv("VLLM_SYSTEM_START_DATE", recording.DATE)
    record, again = json.loads(suite.record.read_text()), f"scripts/record_answers.py {suite.name}"
    words = record["answers"].split()
    requests = suite.requests(len(words))
    assert recording.digest(requests) == record["requests"], f"the requests have changed: run {again}"
    file = recording.compiled(suite.folder)
    answer = suite.answerer(file, record["model"])

    for at, expected in record["whole"].items():
        reply = answer(*requests[int(at)])
        assert reply.status == 200, (requests[int(at)], reply.body)
        ours = json.loads(json.dumps(recording.essence(reply.body)))
        assert ours == expected, recording.difference(tokmap.Tokenizer.open(file), ours, expected)
    for request, expected in zip(requests, words, strict=True):
        if expected != recording.LEFT_OUT:
            reply = answer(*request)
            ours = recording.summary(reply.status, reply.body)
            assert recording.agrees(ours, expected), (f"{again} shows more", request, reply.body[:400])


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.name)
def test_a_record_is_of_the_current_engine_and_mostly_answered(suite):
    record = json.loads(suite.record.read_text())
    statuses = [recording.status_of(word) for word in record["answers"].split() if word != recording.LEFT_OUT]
    assert record["version"] == recording.ORACLES[suite.engine].version
    assert len(statuses) == suite.count
    assert len(statuses) - statuses.count(200) <= recording.MOST_REFUSED * len(statuses)
    assert record["whole"]


def test_every_record_has_a_suite():
    assert {suite.record for suite in SUITES} == set(SUITES[0].record.parent.glob("*.json"))


def test_each_format_of_each_engine_is_replayed_200_times_in_each_api():
    """A suite's name says its format, unless that is a template."""
    counts = collections.Counter()
    for suite in (suite for suite in SUITES if not suite.slow and "pictures" not in suite.name):
        name = next(iter(_FORMATS.findall(suite.name)), "jinja")
        if all(counts[suite.engine, name, api] >= 200 for api in _APIS):
            continue
        words = json.loads(suite.record.read_text())["answers"].split()
        for (path, body), word in zip(suite.requests(len(words)), words, strict=True):
            if word != recording.LEFT_OUT and json.loads(body).keys() & {"messages", "input"}:
                counts[suite.engine, name, next((api for api in _APIS if api in path), "chat")] += 1
    assert {each: count for each, count in counts.items() if count < 200} == {}
