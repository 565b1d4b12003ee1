"""A damaged .tok file with a right checksum may give wrong ids or a TokmapError, but nothing else."""

import collections
import contextlib
import copy
import json
import struct
import warnings
from unittest import mock

import pytest

import tokmap
from pipeline import compare, generate
from tokmap import loading
from tokmap.format import container

NUMBERS = [0, 1, 2, 3, 63, 64, 0x80, 0xFF, 0x100, 0xFFFF, 2**21 - 2, 2**21 - 1, 2**22 - 1, 2**31, 2**32 - 1]
VALUES = [*NUMBERS, -1, 2**64 - 1, 0.5, None, True, False, "", "a", "▁", "a" * 300, "(", [], [[]], {}]
LAYOUT_FIELD = slice(20, 24)


def damage_bytes(rng, data):
    data = bytearray(data)
    if rng.random() < 0.15:
        return data[: rng.randint(0, len(data))]
    width = rng.choice([1, 1, 2, 4, 4, 8])
    count = len(data) // width
    # From one entry to all: in a large table, a single one is seldom read.
    for index in rng.sample(range(count), min(count, int(min(count, 3000) ** rng.random()))):
        place = slice(index * width, (index + 1) * width)
        old = int.from_bytes(data[place], "little")
        choices = [
            rng.choice(NUMBERS),
            rng.getrandbits(64),
            old + 1,
            old - 1,
            old ^ 1 << rng.randrange(8 * width),
        ]
        data[place] = (rng.choice(choices) % 256**width).to_bytes(width, "little")
    return data


def places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    return [place for key in keys for place in [(value, key), *places(value[key])]]


def damage_json(rng, data):
    document = json.loads(data)
    for _ in range(rng.choice([1, 1, 3])):
        everywhere = places(document)
        parent, key = rng.choice(everywhere)
        others = [other[at] for other, at in everywhere] + VALUES
        # A value of the same type or field, such as another section's name, gets further than a wrong one.
        same_type = [other for other in others if type(other) is type(parent[key])]
        same_field = [other[at] for other, at in everywhere if at == key]
        parent[key] = copy.deepcopy(rng.choice(rng.choice([VALUES, same_type, same_type, same_field])))
        if rng.random() < 0.05:
            del parent[key]
    return json.dumps(document).encode()


def damaged(rng, sections):
    sections = dict(sections)
    names = rng.choice([["plan"], ["settings"], *[rng.sample(list(sections), n) for n in (1, 1, 4)]])
    for name in names:
        as_json = name in ("plan", "settings") and rng.random() < 0.95
        sections[name] = bytes((damage_json if as_json else damage_bytes)(rng, sections[name]))
    lasting = {name: sections.pop(name) for name in sorted(container.SPEC_SECTIONS & set(sections))}
    image = bytearray(container.pack(lasting, sections)[0])
    if lasting.keys() & names and rng.random() < 0.3:
        # Another layout has the tables rebuilt from the damaged sections.
        image[LAYOUT_FIELD] = bytes(4)
    if rng.random() < 0.1:
        image[rng.randrange(16, 40 + 48 * (len(lasting) + len(sections)))] = rng.choice(NUMBERS[:8])
    struct.pack_into("<Q", image, len(container.MAGIC), container._checksum(image))
    return image


def open_on_the_heap(path, cache):
    """AddressSanitizer sees a read past the end of an allocation, but not past that of a mapping."""
    file = container.TokFile(str(path))
    file.image = memoryview(bytes(file.image))
    with warnings.catch_warnings(action="ignore"), mock.patch.object(loading, "_map", return_value=file):
        return tokmap.Tokenizer.open(path, cache=cache)


def use(tokenizer, rng, texts):
    def fields(text):
        encoding = tokenizer.encode_full(text, pair=texts[0], truncate=rng.choice([None, 9]))
        return encoding.type_ids, encoding.special_tokens_mask, encoding.tokens, encoding.offsets

    def stream(ids):
        steps = tokenizer.decode_stream()
        return [steps.step(id) for id in ids], tokenizer.decode_stream(state=steps.state).finish()

    ids = [rng.randrange(tokenizer.vocab_size + 1) for _ in range(20)]
    calls = [
        lambda text: tokenizer.decode(tokenizer.encode(text)),
        lambda text: tokenizer.encode(text, pad=20),
        lambda text: (tokenizer.token_to_id(text), tokenizer.id_to_token(ids[0])),
        lambda _: (tokenizer.decode(ids, False), stream(ids)),
        lambda _: (tokenizer._model.describe(), tokenizer._model.read_spec()),
        lambda _: tokenizer.encode("a", truncate=True),
        fields,
    ]
    for text in [*rng.sample(texts, 2), generate.rough_text(rng, texts, 40_000)]:
        for call in calls:
            with contextlib.suppress(tokmap.TokmapError):
                call(text)


def with_automata(rng, folder):
    """So few tables that the damage mostly falls on the automata's."""

    def split():
        pattern = {
            "Regex": rng.choice([*generate.REGEXES, r"\d{1,3}(?=(?:\d{3})*\b)", f"({generate.GRAMMARS[0]})"])
        }
        return {
            "type": "Split",
            "pattern": pattern,
            "behavior": rng.choice(generate.BEHAVIORS),
            "invert": False,
        }

    description = {
        "model": {"type": "WordLevel", "vocab": {"<unk>": 0}, "unk_token": "<unk>"},
        "normalizer": {"type": "Replace", "pattern": {"Regex": "a+(?!b)"}, "content": "é"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split(), split()]},
    }
    return *compare.open_both(description, folder), [generate.text(rng, longest=80) * 30 for _ in range(4)]


@pytest.mark.parametrize(("make", "count"), [(compare.random_tokenizer, 12), (with_automata, 3)])
def test_damaged_files(make, count, generators, tmp_path):
    outcomes = collections.Counter()
    for rng in generators(count):
        try:
            sound, _, texts = make(rng, tmp_path)
        except (compare.ReferenceFailure, tokmap.UnsupportedError):
            continue
        sections = {name: sound._model.file.section(name) for name in sound._model.file.sections}
        for _ in range(40):
            path = tmp_path / "damaged.tok"
            path.write_bytes(damaged(rng, sections))
            try:
                tokenizer = open_on_the_heap(path, cache=rng.random() < 0.5)
            except tokmap.TokmapError:
                outcomes["refused"] += 1
            else:
                use(tokenizer, rng, texts)
                outcomes["used"] += 1
    print(dict(outcomes))
    assert outcomes["used"] > outcomes["refused"] > 10
