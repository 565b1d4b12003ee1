"""Fitting a chat, against trying every start with transformers' template and counts."""

import contextlib
import io
import math
import random

import pytest

import support
import tokmap
from chat import generate, recording, samples
from chat.samples import call, said
from chat.suites import pictures
from tokmap.chat.renderer import OverLimit
from tokmap.engines.requests.values import as_chat
from tokmap.runtime.jobs import fitting
from tokmap.runtime.jobs.outlines import outline


@pytest.fixture(scope="module")
def smol():
    return tokmap.Tokenizer.open(support.compiled("smollm2"))


def joined(steps):
    return [message for step in steps for message in step]


def conversation(rng, turns):
    messages = [said("system", "Be brief.")] * rng.randint(0, 1)
    for _ in range(turns):
        messages.append(said("user", "word " * int(200 ** rng.random())))
        if rng.random() < 0.3:
            messages.append(said("assistant", "", tool_calls=[call("weather", "{}", "c1")]))
            messages.append(said("tool", generate.words(rng), tool_call_id="c1"))
        messages.append(said("assistant", generate.words(rng)))
    return messages[:-1]


def test_it_keeps_the_most_turns_that_fit(smol):
    import transformers

    reference = transformers.AutoTokenizer.from_pretrained(support.HUB_MODELS["smollm2"])
    for seed in range(25):
        rng = random.Random(seed)
        messages = conversation(rng, rng.randint(1, 12))
        system = [message for message in messages if message["role"] == "system"]
        starts = [at for at, message in enumerate(messages) if message["role"] == "user"]
        choices = [[*system, *messages[start:]] for start in starts]
        counts = [
            len(reference.apply_chat_template(choice, add_generation_prompt=True)["input_ids"])
            for choice in choices
        ]
        for limit in {*counts, *(count - 1 for count in counts[:-1])}:
            best = next(choice for choice, count in zip(choices, counts, strict=True) if count <= limit)
            assert smol.fit_chat(messages, limit) == best
        with pytest.raises(tokmap.InputError, match=f"take {counts[-1]} tokens, 7 more than the limit"):
            smol.fit_chat(messages, counts[-1] - 7)


def test_a_call_stays_with_its_results():
    asks, calls = said("user", "Go on"), said("assistant", "", tool_calls=[call("weather", "{}", "c1")])
    result, answers = said("tool", "18", tool_call_id="c1"), said("assistant", "Mild")
    messages = [said("system", "x"), asks, answers, asks, calls, asks, result, answers, asks]
    cuts = fitting.Cuts(outline(as_chat({"messages": messages})))
    assert [cuts.kept(cut)[1] for cut in range(len(cuts))] == [1, 3, 8]


def test_an_agent_keeps_its_task_and_its_newest_steps(smol):
    task = [said("system", "Be brief."), said("user", "Fix the build.")]
    steps = [
        [
            said("assistant", "", tool_calls=[call("weather", "{}", f"c{at}")]),
            said("tool", "log " * 400, tool_call_id=f"c{at}"),
        ]
        for at in range(40)
    ]
    kept = smol.fit_chat(task + joined(steps), 8000)
    count = (len(kept) - 2) // 2
    assert kept == task + joined(steps[-count:])
    assert len(smol.encode_chat(kept)) <= 8000 < len(smol.encode_chat(task + joined(steps[-count - 1 :])))
    with pytest.raises(tokmap.InputError, match="what must stay of the last turn"):
        smol.fit_chat(task + joined(steps), 400)


def test_a_fault_is_named_by_its_place_in_the_whole_chat(smol):
    messages = conversation(random.Random(2), 200)
    for at in (3, len(messages) - 1):
        with pytest.raises(tokmap.InputError, match=rf"messages\[{at}\].content"):
            smol.fit_chat([*messages[:at], said("user", 5), *messages[at + 1 :]], 300)


@pytest.mark.parametrize(("count", "side"), [(900, 1600), (1100, 32)])
@pytest.mark.parametrize("limit", [20_000, 3_000_000])
def test_a_chat_with_too_many_pictures_still_fits(count, side, limit):
    """First they have too many tokens, and then they are too many."""
    from PIL import Image

    tokenizer = tokmap.Tokenizer.open(recording.compiled(pictures.qwen3_vl))
    Image.new("1", (side, side)).save(file := io.BytesIO(), "PNG")
    shown = said("user", [{"type": "image_url", "image_url": {"url": pictures.data_url(file.getvalue())}}])
    messages = [shown, said("assistant", "Click.")] * count
    with pytest.raises(tokmap.InputError, match="the limit is"):
        tokenizer.encode_chat(messages)
    kept = tokenizer.fit_chat(messages, limit)
    assert len(tokenizer.encode_chat(kept)) <= limit
    with contextlib.suppress(OverLimit):
        assert len(tokenizer.encode_chat(messages[-len(kept) - 2 :])) > limit


def test_the_tools_count(smol):
    messages = conversation(random.Random(1), 9)
    options = {"tools": [samples.WEATHER], "chat_template": samples.template(samples.QWEN3)}
    limit = len(smol.encode_chat(messages, chat_template=options["chat_template"]))
    kept = smol.fit_chat(messages, limit, **options)
    assert len(kept) < len(messages)
    assert len(smol.encode_chat(kept, **options)) <= limit


@pytest.mark.parametrize("power", [1, 3])
def test_a_few_renders_find_it(power):
    """With the third power, a message's length is a poor guide to its tokens."""
    tries = []

    def count(chat):
        tries[-1] += 1
        return sum(len(message["content"]) ** power for message in chat.messages)

    for seed in range(10):
        rng = random.Random(seed)
        chat = as_chat({"messages": conversation(rng, 1000)})
        tries.append(-1)
        fitting.fit(chat, int(count(chat) * rng.uniform(0.1, 0.9)), count, lambda _: None)
    assert max(tries) <= 8 + (power > 1) * math.log2(1000)
