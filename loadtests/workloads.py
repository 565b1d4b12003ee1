"""Requests for the Locust scenarios, each with the answer that transformers gives for it."""

import argparse
import inspect
import itertools
import json
import os
import pickle
import pydoc_data.topics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
from transformers import AutoTokenizer, TokenizersBackend

from loadtests.bench.servers import json_body

# A body, and the fields that its reply must have.
Case = tuple[bytes, dict[str, Any]]

# A scenario goes round its cases, which hold this many tokens between them.
TOKENS_A_SCENARIO = 1 << 19
TOKENS_A_TURN = 240
BATCH_SIZE = 32


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a Hub id or a folder, with a tokenizer.json and a chat template",
    )
    parser.add_argument("--text", type=Path, help="a text file; by default, Python's own manual and source")


class Workloads:
    def __init__(self, model: str, text: Path | None) -> None:
        # Text gets the ids of tokenizer.json, and chats those of the pipeline that an engine rebuilds.
        self._reference = TokenizersBackend.from_pretrained(model)
        self._engine = AutoTokenizer.from_pretrained(model)
        corpus = text.read_text(encoding="utf-8-sig") if text else _manual_and_source()
        self._ids = self._reference.encode(corpus[: 8 * TOKENS_A_SCENARIO], add_special_tokens=False)
        if not self._ids:
            sys.exit(f"{text} holds no text")

    def prompts(self, tokens: int) -> list[Case]:
        texts = self._texts(tokens)
        results = self._reference(texts)["input_ids"]
        return [(json_body(text=text), {"ids": ids}) for text, ids in zip(texts, results, strict=True)]

    def chats(self, tokens: int) -> list[Case]:
        if not self._reference.chat_template:
            sys.exit("The chat scenario needs a model that has a chat template")
        # The number of turns is odd, so that the user has the last word.
        turns = tokens // TOKENS_A_TURN | 1
        cases = []
        for texts in _groups(self._texts(tokens // turns), turns):
            roles = itertools.cycle(["user", "assistant"])
            messages = [{"role": next(roles), "content": text} for text in texts]
            ids = self._engine.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
            cases.append((json_body(messages=messages), {"tokens": ids}))
        return cases

    def batches(self, tokens: int) -> list[Case]:
        """Each text is a little too long, and is cut to `tokens`."""
        cases = []
        for texts in _groups(self._texts(tokens + 8), BATCH_SIZE):
            encoded = self._reference(texts, truncation=True, max_length=tokens, return_attention_mask=True)
            results = [
                {"ids": ids, "count": len(ids), "attention_mask": mask}
                for ids, mask in zip(encoded["input_ids"], encoded["attention_mask"], strict=True)
            ]
            side = self._reference.truncation_side
            options = {"truncate": tokens, "truncate_side": side, "return": ["attention_mask"]}
            cases.append((json_body(texts=texts, **options), {"results": results}))
        return cases

    def decodes(self, tokens: int) -> list[Case]:
        pairs = zip(self._runs(tokens), self._texts(tokens), strict=True)
        return [(json_body(ids=ids), {"text": text}) for ids, text in pairs]

    def _runs(self, tokens: int) -> list[list[int]]:
        return _groups(list(itertools.islice(itertools.cycle(self._ids), TOKENS_A_SCENARIO)), tokens)

    def _texts(self, tokens: int) -> list[str]:
        texts: list[str] = self._reference.backend_tokenizer.decode_batch(self._runs(tokens))
        return texts


def run_locust(url: str, cases: dict[str, list[Case]], *flags: str, quiet: bool = False) -> dict[str, float]:
    """Runs the scenarios named in `cases`, and exits if any request fails or gets a wrong answer."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases").write_bytes(pickle.dumps(cases))
        locust = [sys.executable, "-m", "locust", f"--locustfile={Path(__file__).with_name('locustfile.py')}"]
        options = ["--headless", "--loglevel=WARNING", "--stop-timeout=30", f"--host={url}", *flags]
        command = [*locust, f"--folder={folder}", *options, *cases]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE if quiet else None)
        if result.returncode:
            sys.exit(f"{(result.stderr or b'').decode()}The load test failed")
        summary: dict[str, float] = json.loads(Path(folder, "summary").read_text())
        return summary


def _groups(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items) - size + 1, size)]


def _manual_and_source() -> str:
    """About 2 MB of prose and code that every Python installation has."""
    source = "".join(
        path.read_text("utf-8") for path in sorted(Path(inspect.__file__).parent.glob("[a-i]*.py"))
    )
    return "\n".join([*dict.fromkeys(pydoc_data.topics.topics.values()), source])
