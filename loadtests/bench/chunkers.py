"""One measurement of one chunker, in a fresh process on one core. Runs in the chunker's own environment.

chunkers.py CHUNKER TOKENIZER TEXTS MAX_TOKENS FORMAT prints JSON.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Chunker = Callable[[str], list[Any]]


def tokmap(path: str, most: int, format: str) -> Chunker:
    import tokmap

    tokenizer = tokmap.Tokenizer.open(path)
    return lambda text: tokenizer.chunk(text, most, format=format, add_special_tokens=False)


def semchunk(path: str, most: int, format: str) -> Chunker:
    import semchunk
    import tokenizers

    return semchunk.chunkerify(tokenizers.Tokenizer.from_file(path), most)


def text_splitter(path: str, most: int, format: str) -> Chunker:
    from semantic_text_splitter import MarkdownSplitter, TextSplitter

    splitter = MarkdownSplitter if format == "markdown" else TextSplitter
    return splitter.from_huggingface_tokenizer_file(path, most).chunks


def chonkie(path: str, most: int, format: str) -> Chunker:
    """With tokie, its own and fastest tokenizer."""
    import chonkie
    import tokie

    return chonkie.RecursiveChunker(tokie.Tokenizer.from_json(path), most).chunk


CHUNKERS = {
    "tokmap": tokmap,
    "semchunk": semchunk,
    "semantic-text-splitter": text_splitter,
    "chonkie": chonkie,
}

if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    name, path, texts_path, most, format = sys.argv[1:]
    chunk, texts = CHUNKERS[name](path, int(most), format), json.loads(Path(texts_path).read_bytes())
    chunk("Wärm up. " * 500)
    started = time.perf_counter()
    results = [chunk(text) for text in texts]
    seconds = time.perf_counter() - started
    print(
        json.dumps({"seconds": seconds, "chunks": [getattr(c, "text", c) for each in results for c in each]})
    )
