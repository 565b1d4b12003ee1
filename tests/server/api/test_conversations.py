"""Message indices and masks on /encode, /count by message, /next-turn, and /diff with its command."""

import copy
import io
import json
import os

import pytest
from click.testing import CliRunner

import tokmap
from chat import recording
from chat.samples import WEATHER, call, said
from chat.suites import harmony, pictures
from tokmap.cli import main

CHAT = [said("system", "Be brief."), said("user", "Hi"), said("assistant", "Hello"), said("user", "Bye")]
BOTH = ["message_indices", "assistant_mask"]


@pytest.fixture(scope="module")
def expected(files):
    ids, indices, mask = tokmap.Tokenizer.open(files["llama3"]).encode_chat_full(CHAT)
    return {
        "ids": ids.tolist(),
        "message_indices": indices.tolist(),
        "assistant_mask": mask.astype(int).tolist(),
    }


def test_encode_gives_both_fields(llama, expected):
    reply = llama.ask("/encode", messages=CHAT, **{"return": BOTH})
    assert reply == expected | {"count": len(expected["ids"])}
    assert {*map(type, reply["assistant_mask"])} == {int}


@pytest.mark.parametrize(("side", "kept"), [("left", slice(-20, None)), ("right", slice(20))])
def test_they_go_with_other_details_and_truncation(llama, expected, side, kept):
    reply = llama.ask(
        "/encode", messages=CHAT, truncate=20, truncate_side=side, **{"return": [*BOTH, "tokens"]}
    )
    assert {name: reply[name] for name in expected} == {name: each[kept] for name, each in expected.items()}
    assert len(reply["tokens"]) == 20


def test_added_special_tokens_belong_to_no_message(server):
    fields = {"model": "bert", "messages": CHAT, "add_special_tokens": True}
    indices = server.ask("/encode", **fields, **{"return": BOTH[:1]})["message_indices"]
    assert indices[:2] + indices[-2:] == [-1, 0, 3, -1]
    counts = server.ask("/count", **fields, by_message=True)
    assert counts == {"count": len(indices), "by_message": [*map(indices.count, range(4))], "other": 2}


def test_next_turn(llama, reference):
    reply = llama.ask("/next-turn", messages=CHAT[:3], new_messages=CHAT[3:])
    before, after = (reference.apply_chat_template(CHAT[:n], add_generation_prompt=n > 3) for n in (3, 4))
    assert before["input_ids"] + reply["ids"] == after["input_ids"]
    assert reply["count"] == len(reply["ids"])


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/encode", {"text": "a", "return": BOTH}, "return"),
        ("/encode", {"messages": CHAT, "pair": "a", "return": BOTH}, "return"),
        ("/encode/batch", {"texts": ["a"], "return": BOTH}, "return"),
        ("/count", {"text": "a", "by_message": True}, "by_message"),
        ("/next-turn", {"messages": CHAT, "new_messages": []}, "messages"),
        ("/next-turn", {"messages": CHAT[:3], "new_messages": [{}]}, "new_messages[0].role"),
        ("/diff", {"a": {"messages": CHAT}}, "b"),
        ("/diff", {"a": {"messages": CHAT}, "b": {"messages": [said("user", 1)]}}, "b.messages[0].content"),
    ],
)
def test_refusals(llama, path, body, param):
    reply = llama.post(path, json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param), reply.text


def differ(file):
    answer = recording.answerer(file)

    def ids(request):
        path = (
            "responses" if "input" in request else "messages" if "system" in request else "chat/completions"
        )
        return json.loads(answer(f"/v1/{path}/render", json.dumps(request).encode()).body)["token_ids"]

    def diff(a, b):
        reply = answer("/diff", json.dumps({"a": a, "b": b}).encode())
        assert reply.status == 200, reply.body
        found = json.loads(reply.body)
        assert (found["a"]["count"], found["b"]["count"]) == (len(ids(a)), len(ids(b)))
        if found["cause"] != "picture":
            assert found["shared"] == len(os.path.commonprefix([ids(a), ids(b)]))  # noqa: RUF071
        return found["cause"], found["a"]["place"], found["b"]["place"]

    return diff


@pytest.fixture(scope="module")
def diff(files):
    return differ(files["qwen"])


def changed(request, *path, to):
    holder = result = copy.deepcopy(request)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = to
    return result


NOW = {"type": "function", "function": {"name": "now", "parameters": {"type": "object", "properties": {}}}}
AGENT = {
    "messages": [
        said("system", "Today is 14 March 2026. Be brief."),
        said("user", "Weather?"),
        said(
            "assistant", "", tool_calls=[call("weather", '{"city":"Bern","days":2}')], reasoning="Look it up."
        ),
        said("tool", "18", tool_call_id="call00001"),
    ],
    "tools": [WEATHER, NOW],
}
ANSWERED = [*AGENT["messages"], said("assistant", "Mild.", reasoning="Easy."), said("user", "Thanks")]
ARGUMENTS = "messages", 2, "tool_calls", 0, "function", "arguments"
REORDERED = {"properties": {}, "type": "object"}


@pytest.mark.parametrize(
    ("b", "cause", "place"),
    [
        (changed(AGENT, "tools", to=[NOW, WEATHER]), "tools", "tools[0]"),
        (changed(AGENT, "tools", 1, "function", "description", to="The time"), "tools", "tools[1]"),
        (changed(AGENT, "tools", 1, "function", "parameters", to=REORDERED), "key_order", "tools[1]"),
        (changed(AGENT, *ARGUMENTS, to='{"days":2,"city":"Bern"}'), "key_order", "messages[2]"),
        (changed(AGENT, *ARGUMENTS, to='{"city":"Biel","days":2}'), "message", "messages[2]"),
        (changed(AGENT, "messages", 0, "content", to="Today is 15 March 2026."), "date", "messages[0]"),
        (
            changed(AGENT, "messages", 0, "content", to="Be kind.") | {"tools": [NOW]},
            "message",
            "messages[0]",
        ),
        (changed(AGENT, "messages", 3, "content", to="19"), "message", "messages[3]"),
        (changed(AGENT, "messages", to=ANSWERED), "reasoning", "messages[2]"),
        (changed(AGENT, "messages", 2, "reasoning", to=None), "reasoning", "messages[2]"),
        (changed(AGENT, "messages", 2, "reasoning", to="Look it over."), "message", "messages[2]"),
        (AGENT | {"cache_salt": "other"}, "cache_salt", None),
        (AGENT, None, None),
    ],
)
def test_the_usual_causes(diff, b, cause, place):
    assert diff(AGENT, b) == (cause, place, place)


def test_a_tool_that_only_one_request_has(diff):
    assert diff(AGENT | {"tools": [WEATHER]}, AGENT) == ("tools", "tools", "tools[1]")
    assert diff(AGENT | {"tools": None}, AGENT) == ("tools", "tools", "tools[0]")


def test_a_chat_that_grows_has_no_cause(diff):
    assert diff({"messages": CHAT[:2]}, {"messages": CHAT}) == (None, None, "messages[2]")


def test_the_formats_own_doing(files):
    diff = differ(files["llama3"])
    a, b = ({"messages": CHAT, "chat_template_kwargs": {"date_string": f"{day} May 2026"}} for day in (1, 2))
    assert diff(a, b) == ("date", "messages[0]", "messages[0]")
    a, b = (AGENT | {"chat_template_kwargs": {"tools_in_user_message": value}} for value in (True, False))
    assert diff(a, b)[0] == "settings"


ANTHROPIC = {
    "model": "m",
    "max_tokens": 9,
    "system": "It is 09:30.",
    "messages": [
        said("user", "Weather?"),
        said("assistant", [{"type": "tool_use", "id": id, "name": "weather", "input": {}} for id in "xy"]),
        said("user", [{"type": "tool_result", "tool_use_id": id, "content": "18"} for id in "xy"]),
        said("assistant", "Mild."),
        said("user", "Thanks"),
    ],
}
RESPONSES = {
    "instructions": "It is 09:30.",
    "input": [
        said("user", "Weather?"),
        *({"type": "function_call", "call_id": id, "name": "weather", "arguments": "{}"} for id in "xy"),
        *({"type": "function_call_output", "call_id": id, "output": "18"} for id in "xy"),
        said("assistant", "Mild."),
        said("user", "Thanks"),
    ],
}


@pytest.mark.parametrize("is_harmony", [False, True])
def test_places_are_those_of_each_apis_own_request(diff, is_harmony):
    diff = differ(recording.compiled(harmony.gpt_oss)) if is_harmony else diff
    for request, path, cause, place in [
        (ANTHROPIC, ["system"], "date", "system"),
        (ANTHROPIC, ["messages", 2, "content", 1, "content"], "message", "messages[2]"),
        (ANTHROPIC, ["messages", 4, "content"], "message", "messages[4]"),
        (RESPONSES, ["instructions"], "date", "instructions"),
        (RESPONSES, ["input", 4, "output"], "message", "input[4]"),
        (RESPONSES, ["input", 6, "content"], "message", "input[6]"),
    ]:
        assert diff(request, changed(request, *path, to="It is 09:31.")) == (cause, place, place)
    other = changed(RESPONSES, "input", 5, "content", to="Warm.")
    assert diff(ANTHROPIC, other) == ("message", "messages[3]", "input[5]")


def test_pictures_with_the_same_ids():
    from PIL import Image

    def request(shade):
        Image.new("L", (64, 64), shade).save(file := io.BytesIO(), "PNG")
        shown = {"type": "image_url", "image_url": {"url": pictures.data_url(file.getvalue())}}
        return {"messages": [*CHAT[:3], said("user", [shown])]}

    diff = differ(recording.compiled(pictures.qwen3_vl))
    assert diff(request(0), request(9)) == ("picture", "messages[3]", "messages[3]")
    assert diff(request(0), request(0)) == (None, None, None)


def test_the_command(files, tmp_path):
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    a.write_text(json.dumps(AGENT | {"model": "any"}, indent=1), encoding="utf-8-sig", newline="\r\n")
    b.write_text(json.dumps(AGENT | {"messages": ANSWERED}))

    def run(*more):
        return CliRunner().invoke(main, ["diff", *map(str, (files["qwen"], a, b, *more))])

    shared, first, second, cause = run().stdout.splitlines()
    assert shared.startswith(f"Shared: {json.loads(run('--json').stdout)['shared']} tokens")
    assert "goes on in messages[2] with '<think>\\nLook it up." in first
    assert second.startswith(str(b))
    assert cause.startswith("Reasoning")
    for content, message in [("{", "is not JSON"), ('{"messages": 1}', ": Expected `array`")]:
        b.write_text(content)
        assert (run().exit_code, str(b) in run().stderr, message in run().stderr) == (1, True, True), (
            run().stderr
        )
