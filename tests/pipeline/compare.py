"""Asks tokmap and the reference the same question, and asserts that the answers agree."""

import contextlib
import json
import os
import re

import tokenizers

import tokmap
from pipeline import generate, known_bugs

# The reference panics on some random tokenizers, and a backtrace is slow and long.
os.environ["RUST_BACKTRACE"] = "0"


class ReferenceFailure(Exception):
    """The reference raised an error or panicked, so there is no answer to agree with."""


@contextlib.contextmanager
def asking_reference():
    try:
        yield
    except BaseException as error:
        if type(error) is Exception or type(error).__name__ == "PanicException":
            raise ReferenceFailure(error) from error
        raise


def open_both(description, folder):
    source = folder / "tokenizer.json"
    source.write_text(json.dumps(description))
    with asking_reference():
        reference = tokenizers.Tokenizer.from_file(str(source))
    tokmap.compile(source, folder / "random.tok")
    return tokmap.Tokenizer.open(folder / "random.tok"), reference


def random_tokenizer(rng, folder):
    """Ours, the reference's, and texts for them."""
    with asking_reference():
        description, texts = generate.tokenizer(rng)
    return *open_both(description, folder), texts


def assert_same(actual, expected, label):
    """Shows only the first difference: pytest's own diff of long sequences takes minutes."""
    if actual != expected:
        pairs = enumerate(zip(actual, expected, strict=False))
        at = next((i for i, (ours, theirs) in pairs if ours != theirs), min(len(actual), len(expected)))
        near = slice(max(at - 3, 0), at + 4)
        raise AssertionError(f"{label} at {at}: {actual[near]!a}, but the reference has {expected[near]!a}")


def _ask(reference, text, add_special_tokens, pair, parse_special_tokens, truncate, truncate_side, pad):
    reference.encode_special_tokens = not parse_special_tokens
    reference.no_truncation()
    if truncate is not None:
        reference.enable_truncation(truncate, direction=truncate_side)
    with asking_reference():
        encoding = reference.encode(text, pair, add_special_tokens=add_special_tokens)
    if pad is not None:
        encoding.pad(pad, pad_id=reference.token_to_id("<pad>"), pad_token="<pad>")
    return encoding


def check_encode(ours, reference, text, *, pad=None, **options):
    """Returns the reference's encoding."""
    defaults = {"add_special_tokens": True, "pair": None, "parse_special_tokens": True, "truncate": None}
    expected = _ask(reference, text, **defaults | {"truncate_side": "right", "pad": pad} | options)
    context = f"of {text[:200]!a} with {options | {'pad': pad}}"
    if pad is None:
        assert_same(ours.encode(text, **options).tolist(), expected.ids, f"encode {context}")
    actual = ours.encode_full(text, pad=pad, **options)
    for field in "ids", "type_ids", "attention_mask", "special_tokens_mask":
        assert_same(getattr(actual, field).tolist(), getattr(expected, field), f"{field} {context}")
    assert_same(actual.tokens, expected.tokens, f"tokens {context}")
    assert_same(actual.word_ids, expected.word_ids, f"word_ids {context}")
    if not known_bugs.misplaces_sequences(reference):
        assert_same(actual.sequence_ids, expected.sequence_ids, f"sequence_ids {context}")
    offsets, texts = list(map(tuple, actual.offsets.tolist())), [text, options.get("pair") or ""]
    if offsets != expected.offsets and not any(known_bugs.shifts_offsets(reference, t) for t in texts):
        assert_same(offsets, expected.offsets, f"offsets {context}")
    return expected


def check_decode(ours, reference, ids, skip_special_tokens):
    """Returns the reference's text."""
    with asking_reference():
        expected = reference.decode(ids, skip_special_tokens=skip_special_tokens)
    assert_same(
        ours.decode(ids, skip_special_tokens), expected, f"decode of {ids[:50]}, {skip_special_tokens=}"
    )
    return expected


def check_stream(ours, reference, ids, skip_special_tokens, rng):
    """The steps add up to the whole text, however the ids arrive and wherever it starts or resumes."""
    expected = check_decode(ours, reference, ids, skip_special_tokens)
    # Only a lone ByteLevel decoder streams broken bytes exactly: ByteFallback replaces a whole run for one
    # bad byte, when a stream has already given a part of it.
    if "\ufffd" in expected and re.search("ByteFallback|Sequence.*ByteLevel", str(reference.decoder)):
        return
    start = rng.choice([0, rng.randint(0, len(ids))])
    parts = [ours.decode_stream(skip_special_tokens).step(ids[:start])]
    stream = ours.decode_stream(skip_special_tokens, prompt=ids[:start])
    while start < len(ids):
        end = start + rng.choice([1, 1, 1, 2, 5])
        parts.append(stream.step(ids[start:end]))
        if rng.random() < 0.3:
            stream = ours.decode_stream(skip_special_tokens, stream.state)
        start = end
    assert_same("".join(parts) + stream.finish(), expected, f"stream of {ids[:50]}, {skip_special_tokens=}")
