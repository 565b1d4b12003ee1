"""Masks and message indices for the formats that are written in code."""

import functools

import pytest

import tokmap
from chat import generate, recording
from chat.samples import WEATHER, call, said
from chat.suites import deepseek
from chat.tracing import labelled

SUITES = {suite.name: suite for suite in recording.suites()}
IN_CODE = [
    name
    for name in SUITES
    if name in ("harmony", "ergo", "kimi_k3", "qwen4")
    or name.startswith(("deepseek_", "mistral_tekken", "mistral_sentencepiece"))
]
ROUND = [
    said("system", "S"),
    said("user", "U"),
    said("assistant", None, tool_calls=[call("weather", "{}")], reasoning="T"),
    said("tool", "R", tool_call_id="call00001"),
]


def opened(name):
    suite = SUITES[name]
    mode = suite.settings.get("tokenizer_mode", "auto")
    return tokmap.Tokenizer.open(recording.compiled(suite.folder)), {"tokenizer_mode": mode}


def check_if_taken(tokenizer, messages, options):
    try:
        tokenizer.render_chat(messages, **options)
    except tokmap.InputError:
        return False
    labelled.check(tokenizer, messages, **options)
    return True


@pytest.mark.parametrize("name", IN_CODE)
def test_the_mask_has_every_message_of_the_assistant_and_no_other(name):
    tokenizer, fixed = opened(name)
    checked = 0
    for seed in range(80):
        messages, options, thinks = labelled.chat(seed, is_tidy=seed % 3 == 0)
        options |= fixed
        if name.startswith("mistral"):
            options["continue_final_message"] = not options["add_generation_prompt"]
        else:
            options["chat_template_kwargs"] = {"thinking": thinks}
        options["parse_special_tokens"] = seed % 5 > 0
        checked += check_if_taken(tokenizer, messages, options)
    assert checked > 15


def sglangs(architecture, folder):
    deepseek.deepseek(folder)
    generate.write_config(folder, architecture, "deepseek")


@pytest.mark.parametrize("version", ["V32", "V4", "V41"])
def test_sglangs_own_ways_with_deepseek(version):
    fill = functools.partial(sglangs, f"Deepseek{version}ForCausalLM")
    tokenizer, checked = tokmap.Tokenizer.open(recording.compiled(fill)), 0
    for seed in range(60):
        messages, options, thinks = labelled.chat(seed, is_tidy=seed % 3 == 0)
        options |= {"engine": "sglang", "chat_template_kwargs": {"thinking": thinks}}
        options["continue_final_message"] = not options.pop("add_generation_prompt")
        checked += check_if_taken(tokenizer, messages, options)
    assert checked > 15


def test_harmony_samples_all_that_follows_the_authors_name():
    tokenizer, _ = opened("harmony")
    encoding = tokenizer.encode_chat_full(ROUND, tools=[WEATHER])
    assert labelled.masked(tokenizer, encoding) == [
        "<|channel|>analysis<|message|>T<|end|>"
        "<|start|>assistant to=functions.weather<|channel|>commentary json<|message|>{}<|call|>"
    ]
    runs = labelled.runs(tokenizer, encoding.ids, encoding.message_indices)
    assert [index for index, _ in runs] == [-1, 0, 1, 2, 3, -1]
    assert runs[-1][1] == "<|start|>assistant"


def test_deepseek_gives_the_header_to_the_assistant_and_sorted_results_to_their_messages():
    tokenizer, fixed = opened("deepseek_v4")
    calls = [call("weather", "{}", "a"), call("weather", "{}", "b")]
    results = [said("tool", "same", tool_call_id=id) for id in "ba"]
    messages = [said("user", "U"), said("assistant", "A", tool_calls=calls), *results]
    encoding = tokenizer.encode_chat_full(messages, reasoning_effort="none", **fixed)
    runs = labelled.runs(tokenizer, encoding.ids, encoding.message_indices)
    assert [index for index, _ in runs] == [-1, 0, 1, 3, 2, -1]
    assert runs[2][1].startswith("<｜Assistant｜></think>A")
    [sampled] = labelled.masked(tokenizer, encoding)
    assert sampled == runs[2][1].removeprefix("<｜Assistant｜></think>")


def test_mistrals_tools_belong_to_no_message_and_an_early_system_text_keeps_its_own():
    tokenizer, _ = opened("mistral_tekken_v3")
    messages = [said("system", "Brief"), said("user", "Brief"), said("assistant", "Yes"), said("user", "Why")]
    encoding = tokenizer.encode_chat_full(messages, tools=[WEATHER])
    runs = labelled.runs(tokenizer, encoding.ids, encoding.message_indices)
    assert runs[:3] == [(-1, "<s>"), (1, "[INST]Brief[/INST]"), (2, "Yes</s>")]
    assert runs[3][0] == -1
    assert runs[4:] == [(3, "[INST]"), (0, "Brief"), (3, "\n\nWhy[/INST]")]
