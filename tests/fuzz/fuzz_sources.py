"""Feeds the readers damaged sources. Only a TokmapError may come out, quickly and in bounded memory.

Run by hand as `python tests/fuzz/fuzz_sources.py SECONDS [FIRST_SEED]`; a failure names its seed.
"""

import copy
import json
import logging
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import source_samples
import tokmap
from tokmap.format import flat_export
from tokmap.sources import reader
from tokmap.sources.formats import components

MEMORY_BYTES = 4 * 2**30
SLOW_SECONDS = 10

SCALARS = [
    *(
        None,
        True,
        False,
        0,
        1,
        -1,
        255,
        2**21 - 2,
        2**21,
        2**32,
        2**63,
        -(2**63),
        10**40,
        0.5,
        1e308,
        float("nan"),
    ),
    *("", " ", "a", "a b", "▁", "\0", "\ud800", "😀", "(", "A", "<s>", "[UNK]", "#version", "x" * 2000),
    *("BPE", "Unigram", "WordPiece", "WordLevel", "Sequence", "mistral", "roberta", *reader.CLASSES),
]
KEYS = [
    *(
        "type",
        "vocab",
        "merges",
        "scores",
        "unk_id",
        "unk_token",
        "continuing_subword_prefix",
        "dropout",
        "content",
    ),
    *(
        "added_tokens_decoder",
        "extra_special_tokens",
        "image_token",
        "mask_token",
        "cls_token",
        "chat_template",
    ),
    *(
        "auto_map",
        "extra_ids",
        "legacy",
        "text_config",
        "special_tokens",
        "model_info",
        "ids_outside_model",
        "7",
    ),
]
BYTES = [
    b"",
    b"\0",
    b"\n",
    b"\r",
    b" ",
    b"\xff",
    b"\x80",
    b"=",
    b'"',
    b"[" * 2000,
    b"9" * 5000,
    b"\xff" * 7 + b"\x7f",
]
STAGES = [components.NORMALIZER, components.PRE_TOKENIZER, components.POST_PROCESSOR, components.DECODER]
TEXT = "Some text, 12 <s> é 日本 [UNK]\n"


def seeds():
    formats = source_samples.every_format()
    ranks = {"tokenizer.model": source_samples.rank_file(source_samples.small_ranks())}
    generic = formats["folder"][0] | {"config.json": {"model_type": "mistral"}}
    found = [*formats.values(), (generic, {}), (generic | ranks, {})]
    # An export spells out the components of every format.
    for files, options in list(found):
        with tempfile.TemporaryDirectory() as folder:
            spec = reader.read(source_samples.write(Path(folder), files), **options)
        ids = {token: i for i, token in enumerate(spec.vocab) if token} | {
            t.content: t.id for t in spec.added_tokens
        }
        data = flat_export.flat(spec)
        config = json.loads(data[data.rindex(b'{"version":"1.0","added_tokens"') :])
        found.append(({"tokenizer.bin": (ids, config)}, {}))
    return found


def any_value(rng, depth=0):
    match rng.randrange(8 if depth < 3 else 1):
        case 5:
            return [any_value(rng, depth + 1) for _ in range(rng.randrange(3))]
        case 6:
            return {rng.choice(KEYS): any_value(rng, depth + 1) for _ in range(rng.randrange(3))}
        case 7:
            name, fields = rng.choice(list(rng.choice(STAGES).fields.items()))
            return {"type": name} | {field: rng.choice([True, any_value(rng, depth + 1)]) for field in fields}
    return rng.choice(SCALARS)


def changed_value(rng, value):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.08:
        return any_value(rng)
    value = copy.copy(value)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    match rng.randrange(8):
        case 0:
            del value[key]
        case 1 if isinstance(value, dict):
            value[rng.choice(KEYS)] = any_value(rng)
        case 1:
            value.append(value[key])
        case _:
            value[key] = changed_value(rng, value[key])
    return value


def changed_bytes(rng, data):
    # Headers and settings are at the two ends.
    at = rng.choice([rng.randint(0, len(data)), rng.randrange(40), max(len(data) - rng.randrange(120), 0)])
    match rng.randrange(5):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + data[at : at + rng.randrange(200)] + data[at:]
        case 2:
            return data[:at] + rng.choice(BYTES) + data[at + rng.randrange(9) :]
    return data[:at] + rng.randbytes(1) + data[at + 1 :]


def as_bytes(content):
    if isinstance(content, tuple):
        return source_samples.flat_file(content[0], {}, json.dumps(content[1]))
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode(errors="surrogatepass")


def changed(rng, content):
    if isinstance(content, dict) and rng.random() < 0.85:
        return changed_value(rng, content)
    if isinstance(content, tuple) and rng.random() < 0.85:
        return content[0], changed_value(rng, content[1])
    return changed_bytes(rng, as_bytes(content))


def attempt(seed, samples, compile_share):
    """Whether the damaged source was accepted. Some of those that are get compiled and used, too."""
    rng = random.Random(seed)
    files, options = rng.choice(samples)
    files = dict(files)
    for _ in range(rng.choice([1, 1, 2, 4])):
        name = rng.choice(list(files))
        files[name] = changed(rng, files[name])
    with tempfile.TemporaryDirectory() as temporary:
        folder = source_samples.write(
            Path(temporary), {name: as_bytes(content) for name, content in files.items()}
        )
        try:
            flat_export.flat(reader.read(folder, **options))
            if rng.random() < compile_share:
                tokenizer = source_samples.opened(folder, **options)
                tokenizer.decode(tokenizer.encode_full(TEXT, pair=TEXT).ids)
        except tokmap.TokmapError:
            return False
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return True


def main(seconds, seed=0):
    logging.disable()
    samples = seeds()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    first, accepted, slowest, deadline = seed, 0, 0.0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        started = time.process_time()
        accepted += attempt(seed, samples, compile_share=0.2)
        slowest = max(slowest, time.process_time() - started)
        assert slowest < SLOW_SECONDS, f"seed {seed} took {slowest:.0f} s"
        seed += 1
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{seed - first} sources, {accepted} accepted; slowest {slowest:.2f} s, peak {peak} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
