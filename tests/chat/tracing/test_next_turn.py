"""The ids that follow the assistant's turn."""

import json

import numpy as np
import pytest

import tokmap
from chat import recording, samples
from chat.samples import HELLO, said
from chat.tracing import bridges, labelled
from chat.tracing.test_code_formats import IN_CODE, opened
from chat.tracing.test_every_template import chats, qwen, sampled, untagged

RECORDED = json.loads(bridges.RECORD.read_text(encoding="utf-8"))
ANSWERED = [*HELLO, said("assistant", "Hi")]


@pytest.mark.parametrize("name", bridges.FORMATS)
def test_it_is_that_of_the_renderers_package(name):
    tokenizer = tokmap.Tokenizer.open(recording.compiled(bridges.tokenizer))
    options = {"chat_template": bridges.template(name), "chat_template_kwargs": bridges.FORMATS[name][1]}
    assert RECORDED[name]
    for case, expected in RECORDED[name].items():
        ids = tokenizer.encode_next_turn(*bridges.CASES[case], tools=bridges.TOOLS, **options)
        assert tokenizer.decode(ids, False) == expected, case


def check_joins(tokenizer, messages, options):
    """After each of the assistant's turns, the next turn completes the chat. Returns how many there were."""
    options = options | {"add_generation_prompt": True}
    answers = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    joined = 0
    for at, stop in zip(answers, [*answers[1:], len(messages)], strict=True):
        if stop == at + 1 or any(each["role"] in ("system", "developer") for each in messages[at:stop]):
            continue
        ids, indices, mask = tokenizer.encode_chat_full(messages[:stop], **options)
        if not (own := np.flatnonzero(mask & (indices == at))).size:
            continue
        appended = tokenizer.encode_next_turn(messages[: at + 1], messages[at + 1 : stop], **options)
        known = ids[: len(ids) - len(appended)]
        assert [*known, *appended] == tokenizer.encode_chat(messages[:stop], **options).tolist()
        # What is known ends with a token that the model wrote, and has nothing of the new messages.
        assert len(known) - 1 in own
        assert indices[: len(known)].max() == at
        joined += 1
    return joined


# IFM's template refuses an answer without reasoning, which each of these chats has.
@pytest.mark.parametrize("path", sampled([path for path in untagged() if "IFM" not in path.stem], 25))
def test_the_pieces_join_for_every_template(path):
    joined = 0
    for messages, options in chats(path, is_tidy=True):
        joined += check_joins(qwen(), messages, options)
    assert joined


@pytest.mark.parametrize("name", IN_CODE)
def test_the_pieces_join_for_the_formats_in_code(name):
    tokenizer, fixed = opened(name)
    joined = 0
    for seed in range(12):
        messages, options, _ = labelled.chat(seed, is_tidy=True)
        try:
            joined += check_joins(tokenizer, messages, options | fixed)
        except tokmap.InputError:
            continue
    assert joined


def test_a_rollout_keeps_what_was_sampled_though_the_template_drops_it():
    tokenizer, options = qwen(), {"chat_template": samples.template(samples.QWEN3)}
    messages = [*HELLO, said("assistant", "Hi", reasoning="They greet me.")]
    appended = tokenizer.encode_next_turn(messages, [said("user", "Bye")], **options)
    assert tokenizer.decode(appended, False) == "\n<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n"


def test_refusals():
    tokenizer, options = qwen(), {"chat_template": samples.template(samples.QWEN2)}
    with pytest.raises(tokmap.InputError, match="must end with the assistant's turn"):
        tokenizer.encode_next_turn(HELLO, HELLO, **options)
    with pytest.raises(tokmap.InputError, match=r"^new_messages\[1\].content") as raised:
        tokenizer.encode_next_turn(ANSWERED, [*HELLO, said("user", 5)], **options)
    assert raised.value.param == "new_messages[1].content"
    # vLLM gathers the instructions at the start.
    with pytest.raises(tokmap.UnsupportedError, match=r"writes new_messages\[0\] before"):
        tokenizer.encode_next_turn(ANSWERED, [said("developer", "Be brief."), *HELLO], **options)
