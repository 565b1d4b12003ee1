"""/fit with a whole request of each API, against that API's render route."""

import json
import random

import pytest

from chat import recording
from chat.samples import WEATHER, call, said

FUNCTION = WEATHER["function"]


class Chat:
    api, path, field = "chat", "/v1/chat/completions/render", "messages"

    def request(self, items):
        fields = {"tools": [WEATHER], "max_completion_tokens": 9, "temperature": 0.5}
        return {"messages": items, "chat_template_kwargs": {"enable_thinking": False}, **fields}

    def instruction(self):
        return [said("system", "Be brief.")]

    def question(self, words):
        return [said("user", words)]

    def step(self, words, ids):
        calls = [call("weather", json.dumps({"city": words}), id) for id in ids]
        asked = said("assistant", words, reasoning=words, **({"tool_calls": calls} if calls else {}))
        return [asked, *(said("tool", words, tool_call_id=id) for id in ids)]


class Messages(Chat):
    api, path = "messages", "/v1/messages/render"

    def request(self, items):
        tool = {"name": "weather", "input_schema": FUNCTION["parameters"]}
        return {"model": "m", "messages": items, "system": "Be kind.", "tools": [tool], "max_tokens": 9}

    def step(self, words, ids):
        blocks = [{"type": "thinking", "thinking": words}, {"type": "text", "text": words}]
        blocks += ({"type": "tool_use", "id": id, "name": "weather", "input": {"city": words}} for id in ids)
        results = [{"type": "tool_result", "tool_use_id": id, "content": words} for id in ids]
        # As in Claude Code, a reminder comes with the results.
        return [
            said("assistant", blocks),
            *[said("user", [*results, {"type": "text", "text": "Mind."}])] * bool(ids),
        ]


class Responses(Chat):
    api, path, field = "responses", "/v1/responses/render", "input"

    def request(self, items):
        return {"input": items, "instructions": "Be kind.", "tools": [{"type": "function", **FUNCTION}]}

    def step(self, words, ids):
        thought = {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": words}]}
        calls = [{"type": "function_call", "call_id": id, "name": "weather", "arguments": "{}"} for id in ids]
        results = [{"type": "function_call_output", "call_id": id, "output": words} for id in ids]
        return [thought, said("assistant", words), *calls, *results]


@pytest.fixture(scope="module")
def answer(files):
    answerer = recording.answerer(files["qwen"], max_model_len=1 << 20)

    def answer(path, body):
        reply = answerer(path, json.dumps(body).encode())
        return reply.status, json.loads(reply.body)

    return answer


def drawn(api, draw):
    """The items, and from the longest on, the indices that each allowed way of shortening keeps."""
    items, turns = [], []

    def add(more):
        items.extend(more)
        return [*range(len(items) - len(more), len(items))]

    def words():
        return "word " * int(100 ** draw.random())

    staying = add(api.instruction()) if draw.random() < 0.5 else []
    count = draw.randint(1, 4)
    for turn in range(count):
        parts = [add(api.question(words()))]
        for _ in range(draw.randrange(6)):
            parts.append(add(api.step(words(), [f"c{len(items)}_{at}" for at in range(draw.randint(1, 3))])))
        if turn < count - 1:
            parts.append(add(api.step(words(), [])))
        turns.append(parts)
    question, *steps = turns[-1]
    choices = [[part for parts in turns[start:] for part in parts] for start in range(count)]
    choices += ([question, *steps[start:]] for start in range(1, len(steps)))
    return items, [staying + [at for part in choice for at in part] for choice in choices]


@pytest.mark.parametrize("api", [Chat(), Messages(), Responses()], ids=lambda api: api.api)
def test_a_fitted_request_is_valid_and_no_shorter_than_it_must_be(answer, api):
    for seed in range(15):
        items, choices = drawn(api, random.Random(seed))
        counts = []
        for kept in choices:
            status, rendered = answer(api.path, api.request([items[at] for at in kept]))
            assert status == 200, rendered
            counts.append(len(rendered["token_ids"]))
        named = {"api": api.api} if seed % 2 else {}
        for limit in {*counts, *(count - 1 for count in counts)}:
            status, reply = answer("/fit", {"request": api.request(items), "limit": limit, **named})
            best = next(
                ({"kept": k, "count": n} for k, n in zip(choices, counts, strict=True) if n <= limit), None
            )
            assert (
                (status, reply) == (200, best)
                if best
                else "1 more than the limit" in reply["error"]["message"]
            )


def test_an_input_that_is_a_string_is_one_item(answer):
    assert answer("/fit", {"api": "responses", "request": {"input": "Hello"}})[1]["kept"] == [0]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"request": {"messages": [said("user", 5)]}}, "request.messages[0].content"),
        ({"request": {"messages": [said("user", "a")]}, "tools": []}, "tools"),
        ({"request": [], "api": "chat"}, "request"),
        ({"request": {"messages": []}, "api": "responses"}, "request.input"),
        ({"request": {"input": []}}, "request.messages"),
        ({"messages": [said("user", "a")], "api": "messages"}, "messages"),
    ],
)
def test_refusals(answer, body, param):
    status, reply = answer("/fit", body)
    assert (status, reply["error"]["param"]) == (400, param), reply


def test_a_request_with_only_an_output_config_is_anthropics(files):
    answer = recording.answerer(
        files["qwen"], chat_template="{{ reasoning_effort }} {{ messages[0].content }}"
    )
    request = {
        "model": recording.MODEL,
        "messages": [said("user", "Hi")],
        "output_config": {"effort": "high"},
    }
    fitted = answer("/fit", json.dumps({"request": request, "limit": 99}).encode())
    rendered = answer("/v1/messages/render", json.dumps(request | {"max_tokens": 1}).encode())
    assert json.loads(fitted.body)["count"] == len(json.loads(rendered.body)["token_ids"]) == 2


@pytest.mark.parametrize("path", ["/count", "/encode", "/next-turn"])
def test_a_chat_that_is_refused_before_the_engine_sees_it_is_not_the_engines(files, path):
    """Or a server that differs from its engine would pass the bad request on."""
    fields = {"/count": {"text": "a"}, "/encode": {"text": "a", "return": ["message_indices"]}}
    body = {"messages": [said("user", "Hi")], **fields.get(path, {"new_messages": []})}
    reply = recording.answerer(files["qwen"])(path, json.dumps(body).encode())
    assert (reply.status, reply.as_engine) == (400, None)
