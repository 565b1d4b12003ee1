"""The Messages and Responses routes, and pictures, as their clients use them."""

import json
import os
import random
import socket
import subprocess

import anthropic
import openai
import pytest
from click.testing import CliRunner

import support
import tokmap
from chat import agent_requests, generate, recording, samples
from chat.agent_requests import MESSAGES, RESPONSES
from chat.recording import CHAT
from chat.samples import HELLO, said, text
from chat.suites import jinja, pictures
from serving import serve
from tokmap.cli.inspect import inspect

KEY = "secret"
COUNTS = {
    MESSAGES: "/v1/messages/count_tokens",
    RESPONSES: "/v1/responses/input_tokens",
    CHAT: "/v1/chat/completions/input_tokens",
}
SCREEN = pictures.FILES["04-640x480-P.png"]
WEATHER = samples.WEATHER["function"]


@pytest.fixture(scope="module")
def vision():
    return recording.compiled(pictures.qwen3_5)


@pytest.fixture(scope="module")
def agent(vision):
    models = (f"m={vision}", f"text={support.compiled('smollm2')}")
    with serve(*models, "--api-key", KEY, headers={"Authorization": f"Bearer {KEY}"}) as server:
        yield server


def client(package, server, key=KEY):
    options = {"api_key": key, "max_retries": 0, "http_client": package.DefaultHttpxClient(trust_env=False)}
    if package is openai:
        return openai.OpenAI(base_url=f"{server.url}/v1", **options)
    return anthropic.Anthropic(base_url=server.url, **options)


def length(server, **chat):
    return len(server.ask(CHAT, model="m", **chat)["token_ids"])


def with_picture(path, file=SCREEN):
    return pictures.body_of(path, said("user", [pictures.part(path, file)]))


def refusal(server, path, body):
    response = server.post(path, json=body)
    assert response.status_code == 400, response.text
    return response.json()["error"]["message"]


def test_anthropics_client_counts(agent):
    tool = {"name": "weather", "description": WEATHER["description"], "input_schema": WEATHER["parameters"]}
    request = {
        "model": "m",
        "system": "Be brief.",
        "messages": with_picture(MESSAGES)["messages"],
        "tools": [tool],
    }
    messages = [said("system", "Be brief."), *with_picture(CHAT)["messages"]]
    expected = length(agent, messages=messages, tools=[samples.WEATHER])
    with client(anthropic, agent) as api:
        assert api.messages.count_tokens(**request).input_tokens == expected
        # As Claude Code asks, with ?beta=true.
        beta = api.beta.messages.count_tokens(**request)
    assert beta.input_tokens == beta.context_management.original_input_tokens == expected


def test_openais_client_counts(agent):
    messages = [said("system", "Be brief."), *with_picture(CHAT)["messages"]]
    with client(openai, agent) as api:
        reply = api.responses.input_tokens.count(
            model="m",
            instructions="Be brief.",
            input=with_picture(RESPONSES)["input"],
            tools=[{"type": "function", **WEATHER}],
        )
    assert reply.object == "response.input_tokens"
    assert reply.input_tokens == length(agent, messages=messages, tools=[samples.WEATHER])


@pytest.mark.parametrize("package", [openai, anthropic])
def test_either_client_retrieves_a_model(agent, package):
    with client(package, agent) as api:
        model = api.models.retrieve("text")
        assert (model.id, model.max_model_len) == ("text", 8192)
        assert package is openai or (model.display_name, model.created_at.tzname()) == ("text", "UTC")
        assert model._request_id
        with pytest.raises(package.NotFoundError):
            api.models.retrieve("owner/other")


def test_openais_client_may_leave_out_anything(agent):
    with client(openai, agent) as api:

        def count(**fields):
            return api.responses.input_tokens.count(model="text", **fields).input_tokens

        assert count(input="Hi", tool_choice=None, tools=None, reasoning=None) == count(input="Hi")
        assert count() == count(input=None) == count(input="")
        assert count(instructions="Be brief.") == count(instructions="Be brief.", input=[])


@pytest.mark.parametrize(
    ("key", "fields", "error", "kind"),
    [
        ("wrong", {}, anthropic.AuthenticationError, "authentication_error"),
        (KEY, {"model": "other"}, anthropic.NotFoundError, "not_found_error"),
        (KEY, {"messages": [said("robot", "Hi")]}, anthropic.BadRequestError, "invalid_request_error"),
    ],
)
def test_anthropics_client_gets_its_errors(agent, key, fields, error, kind):
    with client(anthropic, agent, key) as api, pytest.raises(error) as raised:
        api.messages.count_tokens(**{"model": "m", "messages": HELLO, **fields})
    body = raised.value.body
    assert body == {"type": "error", "error": {"type": kind, "message": body["error"]["message"]}}


@pytest.mark.parametrize(
    ("key", "fields", "error", "code", "param"),
    [
        ("wrong", {}, openai.AuthenticationError, "invalid_api_key", None),
        (KEY, {"model": "other"}, openai.NotFoundError, "model_not_found", "model"),
        (KEY, {"previous_response_id": "resp_1"}, openai.BadRequestError, None, "previous_response_id"),
        (KEY, {"conversation": "conv_1"}, openai.BadRequestError, None, "conversation"),
    ],
)
def test_openais_client_gets_its_errors(agent, key, fields, error, code, param):
    with client(openai, agent, key) as api, pytest.raises(error) as raised:
        api.responses.input_tokens.count(**{"model": "m", "input": "Hi", **fields})
    assert (raised.value.type, raised.value.code, raised.value.param) == (
        "invalid_request_error",
        code,
        param,
    )


@pytest.mark.full
def test_litellm_counts_through_both_apis(agent):
    python = os.environ.get("TOKMAP_TEST_LITELLM") or support.unavailable("make test-full installs LiteLLM")
    chat = {"messages": with_picture(CHAT)["messages"], "tools": [samples.WEATHER]}
    command = [python, support.ROOT / "scripts" / "litellm_count.py", agent.url, KEY]
    output = subprocess.check_output(command, input=json.dumps(chat), text=True, env={})
    expected = length(agent, **chat)
    assert json.loads(output.splitlines()[-1]) == {"anthropic_api": expected, "openai_api": expected}


@pytest.mark.parametrize(
    "make", [agent_requests.messages, agent_requests.responses, lambda draw: (CHAT, generate.chat(draw))]
)
def test_a_count_is_the_length_of_the_rendered_prompt(vision, make):
    answer, compared = recording.answerer(vision), 0
    for seed in range(60):
        path, body = make(random.Random(seed))
        rendered, counted = (answer(each, json.dumps(body).encode()) for each in (path, COUNTS[path]))
        if rendered.status == 200:
            assert json.loads(counted.body)["input_tokens"] == len(json.loads(rendered.body)["token_ids"])
            compared += 1
    assert compared > 30


@pytest.mark.parametrize("path", COUNTS)
def test_a_prompt_too_long_to_run_is_still_counted(agent, path):
    body = pictures.body_of(path, said("user", " the" * 40_000))
    assert "maximum context length" in refusal(agent, path, body)
    assert 40_000 < agent.ask(COUNTS[path], **body)["input_tokens"] < 40_030


def test_every_route_that_takes_a_chat_counts_its_pictures(agent, vision):
    body = with_picture(CHAT)
    ids = agent.ask(CHAT, **body)["token_ids"]
    assert len(ids) > 20 * 15
    assert agent.ask("/tokenize", **body)["tokens"] == ids
    assert agent.ask("/encode", model="m", messages=body["messages"])["ids"] == ids
    assert agent.ask("/count", model="m", messages=body["messages"])["count"] == len(ids)
    assert tokmap.Tokenizer.open(vision).encode_chat(body["messages"]).tolist() == ids


def test_a_picture_is_never_fetched(agent):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/cat.png"
        parts = {
            CHAT: {"type": "image_url", "image_url": {"url": url}},
            MESSAGES: {"type": "image", "source": {"type": "url", "url": url}},
            RESPONSES: {"type": "input_image", "image_url": url},
        }
        for path, part in parts.items():
            for route in (path, COUNTS[path]):
                assert "never fetches" in refusal(agent, route, pictures.body_of(path, said("user", [part])))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("path", COUNTS)
def test_a_broken_picture_and_another_family_are_refused(agent, path):
    assert "broken picture" in refusal(agent, path, with_picture(path, SCREEN[:-100]))
    assert "Qwen2-VL and later" in refusal(agent, path, with_picture(path) | {"model": "text"})


@pytest.mark.parametrize(
    ("parts", "more", "message"),
    [
        (
            [{"type": "input_audio", "input_audio": {"data": "", "format": "wav"}}],
            {},
            "media part (input_audio)",
        ),
        (
            [{"type": "video_url", "video_url": {"url": "data:video/mp4;base64,"}}],
            {},
            "media part (video_url)",
        ),
        ([{"type": "image_url", "image_url": None, "uuid": "cat"}], {}, "as a data: URL"),
        ([pictures.part(CHAT, SCREEN)] * 1000, {}, "the limit is 999"),
        (
            [pictures.part(CHAT, SCREEN), text("a")],
            {"mm_processor_kwargs": {"max_pixels": 9}},
            "mm_processor",
        ),
    ],
)
def test_what_cannot_be_counted_is_refused(agent, parts, more, message):
    assert message in refusal(agent, CHAT, pictures.body_of(CHAT, said("user", parts)) | more)


def _places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def test_no_value_of_the_wrong_type_is_a_server_error(vision):
    answer = recording.answerer(vision)
    makers = [agent_requests.messages, agent_requests.responses, lambda draw: pictures.request("", draw, 8)]
    for seed in range(900):
        draw = random.Random(seed)
        path, body = makers[seed % 3](draw)
        body = json.loads(json.dumps(body))
        holder, key = draw.choice(list(_places(body)))
        holder[key] = draw.choice([None, 1, True, "", "a", [], [1], [[]], [{}], {}, {"type": []}])
        assert answer(path, json.dumps(body).encode()).status in (200, 400, 404), body


def test_an_unknown_architecture_is_served_and_called_unchecked(tmp_path):
    jinja.smollm2(tmp_path)
    generate.write_config(tmp_path, "Smol9ForCausalLM", "llama")
    unchecked = "unchecked: vLLM 0.36.0 does not know the architecture 'Smol9ForCausalLM'"
    with serve(f"m={tmp_path}") as server:
        assert length(server, messages=HELLO) > 5
        assert server.get("/models").json()["models"][0]["renderer"].startswith(f"jinja, {unchecked}")
        assert unchecked in server.log()
    assert unchecked in CliRunner().invoke(inspect, [str(tmp_path)]).output
