"""A few megabytes of text from llama.cpp (MIT) and Django (BSD-3-Clause): too little for benchmarks."""

import gettext
import io
import json
import random
import re
from collections.abc import Iterable, Iterator

from scripts.data import origins

SMALLEST, LARGEST = 1 << 10, 16 << 10
MOST_DOCUMENTS = 600


def _documents(rng: random.Random, texts: Iterable[str]) -> list[str]:
    """Cuts the texts at line ends into distinct documents of many sizes, and shuffles them."""
    found = {}
    for text in texts:
        document, wanted = b"", SMALLEST
        for line in text.encode().splitlines(keepends=True):
            document += line
            if len(document) >= wanted:
                found[document] = None
                document, wanted = b"", SMALLEST * 12 ** rng.random()
        found[document] = None
    documents = [document.decode() for document in found if SMALLEST <= len(document) <= LARGEST]
    return rng.sample(documents, min(len(documents), MOST_DOCUMENTS))


def _english() -> Iterator[str]:
    for page in origins.llama_cpp_files("*.md").values():
        yield re.sub(r"(?s:```.*?```\n*)|(?m:^\|.*\n)", "", page.decode())


def _code() -> Iterator[str]:
    files = origins.llama_cpp_files("common/*.cpp") | origins.llama_cpp_files("ui/*.ts")
    return map(bytes.decode, (files | origins.wheel_files("django", "django/db/*.py")).values())


def _multilingual() -> Iterator[str]:
    for catalog in origins.wheel_files("django", "django/conf/locale/*.mo").values():
        messages = gettext.GNUTranslations(io.BytesIO(catalog))._catalog
        yield "\n".join(dict.fromkeys(text for key, text in messages.items() if key))


def _chat() -> Iterator[str]:
    [results] = origins.llama_cpp_files("benches/dgx-spark/aime25_*allresults.json").values()
    for chat in json.loads(results)["convos"]:
        yield "\n\n".join(f"{turn['role'].title()}: {turn['content'].strip()}" for turn in chat)


def corpora() -> dict[str, list[str]]:
    texts = {"english": _english, "code": _code, "multilingual": _multilingual, "chat": _chat}
    return {name: _documents(random.Random(0), read()) for name, read in texts.items()}
