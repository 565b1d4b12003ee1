"""What SGLang's recorded answers do not show: the other ways in, and what is refused by name."""

import contextlib
import json
import random

import pytest

import tokmap
from chat import generate, recording, samples
from chat.samples import HELLO, said
from chat.suites import deepseek, jinja
from chat.suites.sglang import SUITES
from source_samples import byte_level
from tokmap import compiler
from tokmap.loading import open_compiled
from tokmap.server.api.call import Call, Headers, run
from tokmap.server.api.routes import TASKS
from tokmap.server.config.settings import Settings
from tokmap.server.models.catalog import Catalog
from tokmap.verify.engine.requests import CHAT

NAMED = {suite.name: suite for suite in SUITES}
NATIVE = {"messages", "tools", "chat_template_kwargs", "continue_final_message"}


def deepseek_v4(folder):
    deepseek.deepseek(folder)
    generate.write_config(folder, "DeepseekV4ForCausalLM", "deepseek_v4")


def asker(file, **flags):
    answer = recording.answerer(file, engine="sglang", **flags)
    return lambda path, **body: json.loads(answer(path, json.dumps(body).encode()).body)


@pytest.mark.parametrize(
    ("name", "folder"),
    [("sglang_chat_mirror", jinja.smollm2), ("sglang_chat_deepseek_v4", deepseek_v4)],
)
def test_python_and_the_native_routes_give_the_ids_of_the_render_route(name, folder):
    file, compared = recording.compiled(folder), 0
    ask, tokenizer = asker(file), tokmap.Tokenizer.open(file)
    for seed in range(60):
        _, drawn = NAMED[name].request(random.Random(seed))
        body = {key: value for key, value in drawn.items() if key in NATIVE and value}
        if ids := ask(CHAT, **body).get("token_ids"):
            assert ask("/encode", **body).get("ids") == ids, body
            assert ask("/count", **body) == {"count": len(ids)}
            assert tokenizer.encode_chat(**body, engine="sglang").tolist() == ids
            # There are no labels if the only reply has become the user's.
            with contextlib.suppress(tokmap.UnsupportedError):
                assert tokenizer.encode_chat_full(**body, engine="sglang").ids.tolist() == ids
                compared += 1
    assert compared > 30


@pytest.mark.parametrize("name", ["sglang_messages_mirror", "sglang_responses_mirror"])
def test_most_requests_can_be_put_to_a_live_engine_as_chats(name):
    """The task itself refuses a chat that would not have the request's ids."""
    suite, restated = NAMED[name], 0
    settings = Settings(sources=(f"{recording.MODEL}={recording.compiled(suite.folder)}",), engine="sglang")
    models = Catalog(settings)

    def answer(task, body, path=""):
        return run(TASKS[task], Call(body, Headers(path_parameter=path), settings, models))

    answered = [(path, body, answer(path, body)) for path, body in suite.requests(80) if "render" in path]
    answered = [each for each in answered if each[2].status == 200]
    for path, body, whole in answered:
        if (reply := answer("restate", body, path)).status == 200:
            counted = answer("/v1/tokenize", reply.body[1:-1])
            assert json.loads(counted.body)["tokens"] == json.loads(whole.body)["token_ids"]
            restated += 1
    assert restated > len(answered) / 2 > 10


def test_a_large_default_is_spelled_as_sglangs_harmony_spells_it():
    file = recording.compiled(NAMED["sglang_responses_harmony"].folder)
    schema = {"type": "object", "properties": {"a": {"default": [7.5e17, '"e+']}}}
    tool = {"type": "function", "name": "f", "description": "Does it", "parameters": schema}
    ids = asker(file)("/v1/responses/render", input="Hi", tools=[tool])["token_ids"]
    assert r'default: [7.5e17,"\"e+"]' in tokmap.Tokenizer.open(file).decode(ids)


@pytest.fixture
def small(tmp_path):
    def compiled(*architecture):
        (tmp_path / "tokenizer.json").write_text(json.dumps(byte_level()))
        (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}")
        generate.write_config(tmp_path, *architecture)
        tokmap.compile(tmp_path, tmp_path / "model.tok")
        return tmp_path / "model.tok"

    return compiled


def test_a_given_template_is_read_as_sglang_reads_its_file(small):
    ask = asker(small(), chat_template="\n{{ messages[0].content }}\\n!\n\n")
    assert ask("/apply-template", messages=[said("user", "Hi")])["prompt"].endswith("Hi\n!")


@pytest.mark.parametrize(
    ("architecture", "flags", "body", "named"),
    [
        ((), {"reasoning_parser": "auto"}, {}, "`auto`"),
        ((), {"reasoning_parser": "invented"}, {}, "'invented'"),
        ((), {"engine_model": "lmsys/vicuna-7b-v1.5"}, {}, "built-in template"),
        (("KimiK3ForConditionalGeneration", "kimi_k3"), {}, {}, "KimiK3"),
        (
            (),
            {},
            {"messages": [said("user", [{"type": "image_url", "image_url": {"url": "a"}}])]},
            "image_url",
        ),
        ((), {"chat_template": "{{ tools_ts_str }}"}, {"tools": [samples.WEATHER]}, "Kimi K2.5"),
    ],
    ids=range(6),
)
def test_what_cannot_be_reproduced_is_refused_by_name(small, architecture, flags, body, named):
    ask = asker(small(*architecture), **flags)
    assert named in ask(CHAT, **{"messages": HELLO} | body)["error"]["message"]
    assert ask("/v1/completions/render", prompt="Hi")[0]["token_ids"]


def test_python_knows_a_model_by_its_hub_id_as_the_server_does(small, tmp_path):
    spec = open_compiled(small()).read_spec()
    spec.info.hub_id = "lmsys/vicuna-7b-v1.5"
    compiler.write(spec, file := tmp_path / "hub.tok")
    assert "built-in template" in asker(file)(CHAT, messages=HELLO)["error"]["message"]
    with pytest.raises(tokmap.UnsupportedError, match="built-in template"):
        tokmap.Tokenizer.open(file).encode_chat(HELLO, engine="sglang")


def test_a_role_that_only_the_declared_class_fills_is_refused(small, tmp_path):
    config = {"tokenizer_class": "LlamaTokenizerFast", "bos_token": None, "eos_token": None}
    for stated, is_refused in ({}, True), ({"unk_token": None}, False):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | stated))
        reply = asker(small("DeepseekV3ForCausalLM", "deepseek_v3"))(CHAT, messages=HELLO)
        assert ("unk_token" in str(reply), "token_ids" in reply) == (is_refused, not is_refused)
