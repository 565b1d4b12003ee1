"""Prompts of spans, limits and counts give the reference's ids and offsets."""

import random

import pytest

import support
import tokmap
from tokmap import _kernels
from tokmap.chat.renderer import Text, Typed, Verbatim
from tokmap.runtime import encode

MODELS = ["smollm2", "t5", "bert", "gpt2", "mistral_v3"]
WORDS = ["the", " of", " naïve", "中文", " ﬁne", "😀", "\n", "  ", " x1", "▁", " Tokenizers", "."]


@pytest.fixture(scope="module", params=MODELS)
def both(request):
    return tokmap.Tokenizer.open(support.compiled(request.param))._model, support.reference(request.param)


def text_of(rng, count):
    return "".join(rng.choices(WORDS, k=count))


def test_spans_are_encoded_as_their_text_is(both):
    model, reference = both
    rng = random.Random(1)
    special = [
        (id, token.content) for id, token in reference.get_added_tokens_decoder().items() if token.special
    ]
    for _ in range(100):
        spans, text = [], ""
        for _ in range(rng.randrange(6)):
            part, (id, token) = text_of(rng, rng.randrange(4)), rng.choice(special)
            span, spelled = rng.choice([(part, part), (Typed(part), part), (token, token), (id, token)])
            spans.append(span)
            text += spelled
        expected = reference.encode(text)
        assert encode.spans(model, spans, True).tolist() == expected.ids, spans
        assert encode.count(model, spans) == len(expected.ids)
        if not any(isinstance(span, int) for span in spans):
            assert [*map(tuple, encode.full_spans(model, spans, True).offsets.tolist())] == expected.offsets
            assert _kernels.spans_size(spans) == len(text.encode())


def test_a_text_on_its_own_starts_afresh_and_offsets_run_on(both):
    model, reference = both
    rng = random.Random(2)
    token = next(token.content for token in reference.get_added_tokens_decoder().values() if token.special)
    for _ in range(30):
        spans, ids, offsets, chars = [], [], [], 0
        for _ in range(3):
            span = Text(text_of(rng, 3) + rng.choice(["", token]), rng.random() < 0.5)
            reference.encode_special_tokens = not span.parse
            expected = reference.encode(span.text, add_special_tokens=False)
            spans += [span, 7]
            ids += [*expected.ids, 7]
            offsets += [[chars + start, chars + end] for start, end in expected.offsets]
            chars += len(span.text)
            offsets.append([chars, chars])
        ours = encode.full_spans(model, spans)
        assert (ours.ids.tolist(), ours.offsets.tolist()) == (ids, offsets)
    reference.encode_special_tokens = False


def test_no_special_token_is_read_from_any_part_of_typed_text(both):
    model, reference = both
    id, token = next(
        (id, each.content) for id, each in reference.get_added_tokens_decoder().items() if each.special
    )
    reference.encode_special_tokens = True
    expected = [id, *reference.encode(f" a {token} b", add_special_tokens=False).ids, id]
    reference.encode_special_tokens = False
    for cut in range(1, len(token)):
        for middle in (
            [Typed(" a " + token[:cut]), token[cut:] + " b"],
            [" a " + token[:cut], Typed(token[cut:]), " b"],
        ):
            assert encode.spans(model, [token, *middle, Typed(""), token]).tolist() == expected


def test_plain_text_bars_the_added_tokens_that_are_not_special():
    model = tokmap.Tokenizer.open(support.compiled("deepseek_v4"))._model
    user = "<｜User｜>"
    id = model.token_to_id(user)
    for _ in range(2):
        for kind, count in ((str, 3), (Typed, 3), (Verbatim, 2)):
            ids = encode.spans(model, [user, kind(f"é {user} b"), user]).tolist()
            assert (ids.count(id), model.decode(ids, False)) == (count, f"{user}é {user} b{user}")


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_limit_keeps_the_references_tokens_of_a_long_text(both, side):
    model, reference = both
    rng = random.Random(3)
    token = next(iter(reference.get_added_tokens_decoder().values())).content
    text = token.join(text_of(rng, 400) for _ in range(60))
    whole = reference.encode(text, add_special_tokens=False)
    expected = whole.ids, [*map(list, whole.offsets)], whole.tokens
    assert encode.count(model, text, False) == len(whole)
    for limit in (0, 1, 64, 5000, len(whole) + 1):
        kept = slice(limit) if side == "right" else slice(max(len(whole) - limit, 0), None)
        ours = encode.full(model, text, False, truncate=limit, truncate_side=side)
        assert [ours.ids.tolist(), ours.offsets.tolist(), ours.tokens] == [each[kept] for each in expected]
        assert encode.count(model, text, False, limit=limit) == min(limit, len(whole))


def test_a_span_of_another_kind_is_refused(both):
    for span in (None, 1.5, b"x", (b"x",), -1, 1 << 70):
        with pytest.raises((TypeError, ValueError)):
            encode.spans(both[0], ["a", span])
