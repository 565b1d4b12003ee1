"""Seeded chats in which each text is a word of its own, so that a token's message can be read off it."""

import json
import random
import re

import numpy as np

from chat.samples import WEATHER, call, said, text

# Without its first letter, which may be in one token with the end of a marker.
_WORD = re.compile(r"q(\d+)[a-z]Z")
_PADS = ["{}", "{}", "{}", " {} ", "{}.\n", "\n{}, é😀", "user {} assistant"]


def chat(seed, *, is_tidy=False, pads=_PADS):
    """Messages and options. A tidy one alternates its roles, as the strictest formats demand."""
    draw, messages = random.Random(seed), []

    def word(kind):
        return draw.choice(pads).format(f"Zq{len(messages)}{kind}Z")

    def add(role, **more):
        in_parts = not is_tidy and role == "user" and draw.random() < 0.15
        messages.append(said(role, [text(word("a")), text(word("b"))] if in_parts else word("a"), **more))

    def thought():
        return {"reasoning": word("t")} if thinks and draw.random() < 0.7 else {}

    thinks, has_tools = draw.random() < 0.5, draw.random() < 0.5
    if draw.random() < 0.5:
        add("system")
    for _ in range(draw.randrange(1, 4)):
        add("user")
        if not is_tidy and draw.random() < 0.2:
            add(draw.choice(["user", "user", "system", "developer"]))
        while has_tools and draw.random() < 0.5:
            ids = [f"c{draw.randrange(10**8):08}" for _ in range(draw.choice([1, 1, 2]))]
            calls = [call("weather", json.dumps({"city": word("cd"[at])}), id) for at, id in enumerate(ids)]
            messages.append(said("assistant", "", tool_calls=calls, **thought()))
            for id in ids if is_tidy else draw.sample(ids, len(ids)):
                add("tool", tool_call_id=id, name="weather")
        add("assistant", **thought())
    if is_cued := draw.random() < 0.5:
        add("user")
    options = {"tools": [WEATHER] if has_tools else None, "add_generation_prompt": is_cued}
    return messages, options, thinks


def check(tokenizer, messages, **options):
    """Every word has its own message's index, and is in the mask exactly if the assistant said it."""
    ids, indices, mask = tokenizer.encode_chat_full(messages, **options)
    assert ids.tolist() == tokenizer.encode_chat(messages, **options).tolist()
    assert len(ids) == len(indices) == len(mask)

    def words(chosen):
        return sorted(found[0] for found in _WORD.finditer(tokenizer.decode(ids[chosen], False)))

    everything = words(slice(None))
    for index in range(-1, len(messages)):
        assert set(words(indices == index)) == {w for w in everything if int(_WORD.match(w)[1]) == index}, (
            index
        )
    assistants = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    assert words(mask) == [word for word in everything if int(_WORD.match(word)[1]) in assistants]
    return ids, indices, mask


def runs(tokenizer, ids, labels):
    """The text of each run of tokens that have one label, with the label."""
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    parts = np.split(ids, starts[1:])
    return [
        (labels[at].item(), tokenizer.decode(part, False)) for at, part in zip(starts, parts, strict=True)
    ]


def masked(tokenizer, encoding):
    return [text for is_masked, text in runs(tokenizer, encoding.ids, encoding.assistant_mask) if is_masked]
