"""The routes give the answers that vLLM's Python renderer gave."""

import json

import pytest

import support
from chat import recording

SUITES = [suite for suite in recording.suites() if support.FULL or not suite.slow]


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.name)
def test_the_recorded_answers(suite, monkeypatch):
    monkeypatch.setenv("VLLM_SYSTEM_START_DATE", recording.DATE)
    record = json.loads(suite.record.read_text())
    requests = suite.requests()
    assert recording.digest(requests) == record["requests"], f"run scripts/record_vllm.py {suite.name}"
    answer = recording.suite_answerer(suite, recording.compiled(suite.folder), record["model"])
    for (path, body), expected in zip(requests, record["answers"].split(), strict=True):
        reply = answer(path, body)
        assert reply.status < 500, (body, reply.body)
        assert recording.summary(reply.status, reply.body) == expected, (path, body, reply.body[:400])
