"""Chunking has no one right answer, so its properties are checked, with the reference's counts."""

import contextlib
import itertools
import random

import pytest
import regex

import support
import tokmap
from pipeline import compare, generate

MODELS = ["gpt2", "roberta", "bert", "t5", "mistral_v1", "llama3"]
ROUNDS = 600 if support.FULL else 30
UNITS = [
    "👩‍👩‍👧",
    "🇫🇷🇩🇪",
    "é\u0323",
    "क्षि",
    "한국어",
    "漢字。",
    "ภาษาไทย",
    "Dr. Who. ",
    "Stop! ",
    "\n\n",
    "\r\n",
]


def opened(name):
    return tokmap.Tokenizer.open(support.compiled(name))


def check(ours, reference, text, most, overlap, adds=True):
    def count(piece, adds=adds):
        with compare.asking_reference():
            return len(reference.encode(piece, add_special_tokens=adds))

    try:
        chunks = ours.chunk(text, most, overlap, add_special_tokens=adds)
    except tokmap.InputError as error:
        place = regex.search(r"character at (\d+)", str(error))
        assert place, error
        assert count(text[int(place[1])]) > most
        return []
    graphemes = [found.span() for found in regex.finditer(r"\X", text)]
    inside = {at: text[start:end] for start, end in graphemes for at in range(start + 1, end)}
    covered = 0
    for chunk in chunks:
        assert chunk.text == text[chunk.start : chunk.end] != ""
        assert chunk.count == count(chunk.text) <= most
        assert not text[covered : chunk.start].strip()
        assert count(text[chunk.start : covered], False) <= overlap if chunk.start < covered else True
        for cut in {chunk.start, chunk.end} & inside.keys():
            assert count(inside[cut]) > most, ascii(inside[cut])
        covered = chunk.end
    assert not text[covered:].strip()
    for one, following in itertools.pairwise(chunks):
        assert one.start < following.start
        assert one.end < following.end
    return chunks


@pytest.mark.parametrize("name", MODELS)
def test_the_properties_hold(name):
    ours, reference = opened(name), support.reference(name)
    documents = [text for corpus in support.CORPORA for text in support.documents(corpus, ROUNDS)]
    chunked = 0
    for seed in range(ROUNDS):
        rng = random.Random(f"{name} {seed}")
        text = rng.choice(documents)[:3000] if seed % 2 else generate.rough_text(rng, UNITS, 1500)
        most = rng.choice([6, 9, 20, 64, 200])
        overlap = rng.choice([0, 0, rng.randrange(most - 2)])
        adds = rng.random() < 0.8
        chunks = check(ours, reference, text, most, overlap, adds)
        chunked += len(chunks) > 1
        for one, following in itertools.pairwise(chunks):
            both = reference.encode(text[one.start : following.end], add_special_tokens=adds)
            assert len(both) > most, "one chunk would do"
    assert chunked > ROUNDS / 3


def test_the_properties_hold_for_random_tokenizers(tmp_path):
    """But for the filling: with some of these, a longer text has fewer tokens."""
    chunked = 0
    for seed in range(ROUNDS * 2):
        rng = random.Random(seed)
        with contextlib.suppress(compare.ReferenceFailure, tokmap.UnsupportedError):
            ours, reference, texts = compare.random_tokenizer(rng, tmp_path)
            # Versions of Unicode disagree on a virama that follows no consonant.
            text = "".join(texts)[:400].replace("\u094d", "")
            with compare.asking_reference():
                reference.encode_batch([text, *text])
            chunked += len(check(ours, reference, text, rng.choice([8, 30]), rng.choice([0, 3]), False)) > 1
    assert chunked > ROUNDS


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("One two.\nThree four.\n\nFive. Six\nseven eight nine ten eleven", "One two.\nThree four."),
        ("One two. Three four\nfive. Six seven eight nine ten eleven twelve", "One two. Three four"),
        ("One two three four five. Six seven eight nine ten eleven twelve", "One two three four five."),
        (
            "one two three four five six seven eight nine ten eleven unmistakeably",
            "one two three four five six seven eight nine ten eleven",
        ),
    ],
)
def test_the_best_kind_of_cut_is_taken(text, first):
    assert opened("gpt2").chunk(text, 12)[0].text == first


def test_chunks_overlap_when_asked():
    chunks = opened("gpt2").chunk("one two three four five six seven eight nine ten", 4, 2)
    assert [chunk.text for chunk in chunks][:2] == ["one two three four", "three four five six"]


def test_the_limit_is_the_models_by_default():
    assert max(chunk.count for chunk in opened("bert").chunk("a " * 2000)) == 512


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((2,), "no room for text: the model adds 2"), ((10, 8), "from 0 to 7"), ((10, -1), "from 0 to 7")],
)
def test_a_limit_without_room_is_refused(arguments, message):
    with pytest.raises(tokmap.InputError, match=message):
        opened("bert").chunk("Hello", *arguments)


@pytest.mark.parametrize("text", ["", " \n\t"])
def test_a_blank_text_has_no_chunks(text):
    assert opened("bert").chunk(text, 8) == []
