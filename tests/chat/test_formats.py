"""Harmony and Mistral's format where recorded answers cannot reach: settings, limits and malformed chats."""

import copy
import datetime
import json
import random
import tracemalloc

import pytest

import tokmap
from chat import oddities, recording
from chat.samples import call, prompt_of, said
from chat.suites import harmony, mistral
from tokmap.chat.renderer import Budget, OverBudget
from tokmap.chat.renderers.harmony import typescript
from tokmap.engines import choose
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.loading import open_compiled

SUITES = {suite.name: suite for suite in (*harmony.SUITES, *mistral.SUITES)}
HELLO = [said("user", "Hello")]


def compiled(suite):
    return recording.compiled(SUITES[suite].folder)


def opened(suite):
    return tokmap.Tokenizer.open(compiled(suite))


def from_folder(folder):
    tokmap.compile(folder, folder / "model.tok")
    return tokmap.Tokenizer.open(folder / "model.tok")


def tool(parameters):
    return {"type": "function", "function": {"name": "f", "parameters": parameters}}


def test_harmony_has_todays_date_unless_one_is_set(monkeypatch):
    monkeypatch.delenv("VLLM_SYSTEM_START_DATE", raising=False)
    before, prompt, after = datetime.date.today(), opened("harmony").render_chat(HELLO), datetime.date.today()
    assert f"Current date: {before}\n" in prompt or f"Current date: {after}\n" in prompt


def test_harmony_can_put_instructions_in_the_system_message(monkeypatch):
    monkeypatch.setenv("VLLM_SYSTEM_START_DATE", recording.DATE)
    monkeypatch.setenv("VLLM_GPT_OSS_HARMONY_SYSTEM_INSTRUCTIONS", "1")
    messages = [said("system", "A"), said("user", "B"), said("system", "C"), said("developer", "D")]
    system = (
        "<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\n{}\n"
        "Knowledge cutoff: 2024-06\nCurrent date: 2026-03-14\n\nReasoning: {}\n\n"
        "# Valid channels: analysis, commentary, final. Channel must be included for every message.<|end|>"
    )
    assert opened("harmony").render_chat(messages, reasoning_effort="low") == (
        f"{system.format('A', 'low')}<|start|>user<|message|>B<|end|>{system.format('C', 'medium')}"
        "<|start|>developer<|message|><|end|><|start|>assistant"
    )


def test_harmony_is_refused_in_another_vocabulary(tmp_path):
    mistral.tekken(3, tmp_path)
    (tmp_path / "consolidated.safetensors").unlink()
    (tmp_path / "config.json").write_text('{"model_type": "gpt_oss"}')
    with pytest.raises(tokmap.UnsupportedError, match="o200k_harmony"):
        from_folder(tmp_path).encode_chat(HELLO)


def test_harmony_takes_schemas_as_deep_as_its_library_does():
    nested = []
    for _ in range(116):
        nested = [nested]
    assert "type f = (_: any)" in opened("harmony").render_chat(HELLO, tools=[tool({"x": nested})])
    with pytest.raises(tokmap.InputError, match="nested more than 118"):
        opened("harmony").render_chat(HELLO, tools=[tool({"x": [nested]})])


def test_harmony_refuses_a_schema_of_vast_indentation_before_writing_it(monkeypatch):
    monkeypatch.setattr(typescript, "MAX_CHARACTERS", 2_000_000)
    schema = {"type": "object", "properties": {"a": {"examples": [""] * 10_000}}}
    for _ in range(50):
        schema = {"type": "object", "properties": {"a": schema}, "nullable": True}
    tokenizer = opened("harmony")
    tracemalloc.start()
    try:
        with pytest.raises(tokmap.InputError, match="characters of prompt"):
            tokenizer.render_chat(HELLO, tools=[tool(schema)])
        assert tracemalloc.get_traced_memory()[1] < 1_500_000
    finally:
        tracemalloc.stop()


def test_harmony_refuses_a_long_name_that_results_would_repeat():
    messages = [
        said("assistant", None, tool_calls=[call("f" * 2000, "{}", "a")]),
        said("tool", "", tool_call_id="a"),
    ]
    with pytest.raises(tokmap.InputError, match="name has more than"):
        opened("harmony").encode_chat(messages)


@pytest.mark.parametrize("suite", ["harmony", "mistral_tekken_v13"])
def test_tools_that_are_equal_only_in_python_get_their_own_text(suite):
    tokenizer = opened(suite)
    prompts = [
        tokenizer.render_chat(
            HELLO, tools=[tool({"type": "object", "properties": {"a": {"default": value}}})]
        )
        for value in (1, 1.0, True, 1)
    ]
    assert len(set(prompts)) == 3
    assert prompts[0] == prompts[3]


def test_mistrals_format_needs_the_weights_or_the_flag(tmp_path):
    mistral.tekken(13, tmp_path)
    (tmp_path / "consolidated.safetensors").unlink()
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}!")
    tokenizer = from_folder(tmp_path)
    assert tokenizer.render_chat(HELLO) == "Hello!"
    expected = opened("mistral_tekken_v13").encode_chat(HELLO)
    assert tokenizer.encode_chat(HELLO, tokenizer_mode="mistral").tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [("model_settings_builder", "model_settings_builder"), ("[ARGS]", r"token \[ARGS\]")],
)
def test_a_mistral_file_that_lacks_what_its_version_needs_is_refused(tmp_path, lacking, reason):
    mistral.tekken(15, tmp_path)
    file = tmp_path / "tekken.json"
    file.write_text(file.read_text().replace(f'"{lacking}"', '"other"'))
    with pytest.raises(tokmap.UnsupportedError, match=reason):
        from_folder(tmp_path).encode_chat(HELLO)


def test_mistral_keeps_to_a_budget_where_it_parses_strings():
    renderer = choose(open_compiled(compiled("mistral_tekken_v3")).engine_pipeline, ChatOptions())
    calls = said("assistant", None, tool_calls=[call("f", "{}", "123456789")])
    result = said("tool", json.dumps([[]] * 20_000), tool_call_id="123456789")
    for chat in (
        Chat(messages=HELLO, tools=[tool({"pattern": "a" * 5000})]),
        Chat(messages=[*HELLO, calls, result]),
    ):
        with pytest.raises(OverBudget):
            prompt_of(renderer, chat, budget=Budget(0.005, 4 << 20))
        assert prompt_of(renderer, chat)


@pytest.mark.parametrize("suite", ["harmony", "harmony_responses", "mistral_tekken_v3", "mistral_tekken_v15"])
def test_a_value_of_the_wrong_kind_anywhere_is_answered_or_refused(suite):
    answer, draw = recording.answerer(compiled(suite)), random.Random(suite)
    statuses = set()
    for _ in range(400):
        path, body = copy.deepcopy(SUITES[suite].request(draw))
        holder = body
        while True:
            key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list) and draw.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = oddities.value(draw)
        status = answer(path, json.dumps(body).encode()).status
        assert status in (200, 400), body
        statuses.add(status)
    assert statuses == {200, 400}
