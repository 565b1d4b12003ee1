"""One measurement of one engine, in a fresh process on one core. Runs in the engine's own environment.

engines.py ENGINE TOKENIZER [TEXTS [IDS]] prints JSON. With IDS, the reference's, it also decodes them.
"""

import array
import gc
import hashlib
import importlib
import json
import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Contender(NamedTuple):
    # Only these two calls are timed, so an engine that builds its list of ids lazily is not charged for it.
    encode: Callable[[str], Any]
    decode: Callable[[list[int]], str]
    ids: Callable[[Any], Any] = lambda result: result


def tokmap(module: Any, path: str, cache: bool = True) -> Contender:
    tokenizer = module.Tokenizer.open(path, cache=cache)
    return Contender(lambda text: tokenizer.encode(text, False), lambda ids: tokenizer.decode(ids, False))


def tokmap_offsets(module: Any, path: str) -> Contender:
    tokenizer = module.Tokenizer.open(path)

    def encode(text: str) -> Any:
        encoding = tokenizer.encode_full(text, False)
        return encoding.ids, encoding.offsets

    return Contender(encode, tokenizer.decode, lambda result: result[0])


def tokenizers(module: Any, path: str) -> Contender:
    tokenizer = module.Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
    return Contender(
        lambda text: tokenizer.encode(text, add_special_tokens=False),
        lambda ids: tokenizer.decode(ids, skip_special_tokens=False),
        lambda result: result.ids,
    )


def gigatoken(module: Any, path: str) -> Contender:
    tokenizer = module.Tokenizer(path)
    return Contender(lambda text: tokenizer.encode(text), lambda ids: tokenizer.decode(ids).decode())


def tokie(module: Any, path: str) -> Contender:
    tokenizer = module.Tokenizer.from_json(path)
    return Contender(
        lambda text: tokenizer.encode(text, False),
        lambda ids: tokenizer.decode(ids),
        lambda result: result.ids,
    )


def nanotoken(module: Any, path: str) -> Contender:
    tokenizer = module.Tokenizer(path)
    return Contender(lambda text: tokenizer.encode(text, add_special_tokens=False), tokenizer.decode)


def tiktoken(module: Any, path: str) -> Contender:
    """Reads a byte-level vocabulary as ranks; where that is not what it is, the ids come out wrong."""
    source = json.loads(Path(path).read_bytes())
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    to_byte = dict(enumerate(sorted(set(range(256)) - set(printable)), 0x100))
    special = {token["content"]: token["id"] for token in source["added_tokens"]}
    vocab = source["model"]["vocab"]
    ranks = {
        token.translate(to_byte).encode("latin-1"): id for token, id in vocab.items() if token not in special
    }
    steps = source["pre_tokenizer"].get("pretokenizers")
    gpt2 = importlib.import_module("tiktoken_ext.openai_public").r50k_pat_str
    pattern = steps[0]["pattern"]["Regex"] if steps else gpt2
    tokenizer = module.Encoding("bench", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special)
    return Contender(
        lambda text: tokenizer.encode_to_numpy(text, allowed_special="all"), lambda ids: tokenizer.decode(ids)
    )


# The module to import, and how to load a tokenizer with it.
ENGINES: dict[str, tuple[str, Callable[[Any, str], Contender]]] = {
    "tokmap": ("tokmap", tokmap),
    "tokmap uncached": ("tokmap", lambda module, path: tokmap(module, path, cache=False)),
    "tokmap with offsets": ("tokmap", tokmap_offsets),
    "tokenizers 0.23": ("tokenizers", tokenizers),
    "tokenizers 1.0": ("tokenizers", tokenizers),
    "gigatoken": ("gigatoken", gigatoken),
    "fastokens": ("fastokens", tokenizers),
    "tokie": ("tokie", tokie),
    "nanotoken": ("nanotoken", nanotoken),
    "tiktoken": ("tiktoken", tiktoken),
}


def timed(call: Callable[[Any], Any], inputs: list[Any]) -> tuple[float, list[Any]]:
    started = time.perf_counter()
    results = [call(each) for each in inputs]
    return time.perf_counter() - started, results


def measure(name: str, path: str, texts_path: str = "", ids_path: str = "") -> dict[str, Any]:
    module_name, load = ENGINES[name]
    module = importlib.import_module(module_name)
    # A collection would charge an engine for walking the benchmark's own lists.
    gc.disable()
    started = time.perf_counter()
    engine = load(module, path)
    first = engine.encode("Hello, world")
    figures = {"open": time.perf_counter() - started, "first": [*map(int, engine.ids(first))]}
    if not texts_path:
        return figures

    figures["encode"], results = timed(engine.encode, json.loads(Path(texts_path).read_bytes()))
    listed = (each.tolist() if hasattr(each, "tolist") else each for each in map(engine.ids, results))
    ids = [array.array("I", each) for each in listed]
    figures["ids"] = hashlib.sha256(b"|".join(ids)).hexdigest()
    if ids_path:
        if not Path(ids_path).exists():
            Path(ids_path).write_bytes(pickle.dumps(ids))
        lists = [each.tolist() for each in pickle.loads(Path(ids_path).read_bytes())]
        try:
            figures["decode"], texts = timed(engine.decode, lists)
        except (ValueError, RuntimeError):
            return figures
        figures["text"] = hashlib.sha256(json.dumps(texts).encode()).hexdigest()
    return figures


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(json.dumps(measure(*sys.argv[1:])))
