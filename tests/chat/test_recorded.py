"""The routes give the answers that each engine's own Python code gave."""

import json

import pytest

import tokmap
from chat import recording

SUITES = recording.suites()


def parameter(suite):
    return pytest.param(suite, id=suite.name, marks=[pytest.mark.full] * suite.slow)


@pytest.mark.parametrize("suite", [*map(parameter, SUITES)])
def test_the_recorded_answers(suite, monkeypatch):
    monkeypatch.setenv("VLLM_SYSTEM_START_DATE", recording.DATE)
    record, again = json.loads(suite.record.read_text()), f"scripts/record_answers.py {suite.name}"
    words = record["answers"].replace("refused", "400:").split()
    requests = suite.requests(len(words))
    assert recording.digest(requests) == record["requests"], f"the requests have changed: run {again}"
    file = recording.compiled(suite.folder)
    answer = suite.answerer(file, record["model"])

    for at, expected in record.get("whole", {}).items():
        reply = answer(*requests[int(at)])
        assert reply.status == 200, (requests[int(at)], reply.body)
        ours = json.loads(json.dumps(recording.essence(reply.body)))
        assert ours == expected, recording.difference(tokmap.Tokenizer.open(file), ours, expected)
    for request, expected in zip(requests, words, strict=True):
        if expected != recording.LEFT_OUT:
            reply = answer(*request)
            ours = recording.summary(reply.status, reply.body)
            assert recording.agrees(ours, expected), (f"{again} shows more", request, reply.body[:400])
