"""Records llama.cpp's answers for the tests, and shows where tokmap's differ.

    PYTHONPATH=tests python -m scripts.llama_cpp.record PREFIX [--fuzz COUNT] [CASE...]

PREFIX is where conda-forge's llama.cpp 9222 is installed. --fuzz compares new texts and records nothing.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from llama_cpp import cases, samples
from scripts.llama_cpp.library import Vocabulary


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("prefix", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--fuzz", type=int)
    options = parser.parse_intermixed_args()
    recorded = json.loads(samples.RECORDED.read_text()) if options.names else {}
    seed, differing = random.randrange(1, 10**6) if options.fuzz else 0, []
    for name in options.names or cases.NAMES:
        with tempfile.TemporaryDirectory() as folder:
            path, tokens = cases.prepare(name, Path(folder))
            texts = samples.texts(tokens, options.fuzz or samples.TEXTS, seed)
            reference = Vocabulary(options.prefix / "lib/libllama.so", path)
            theirs = list(samples.answers(texts, reference.encode, reference.pieces))
            recorded[name] = samples.digests(theirs)
            compared = zip(texts, cases.our_answers(path, Path(folder), texts), theirs, strict=True)
            wrong = sorted((row for row in compared if row[1] != row[2]), key=lambda row: len(row[0]))
        if wrong:
            differing.append(name)
            print(f"{name}: {len(wrong)} differ, as {wrong[0][0]!a}", *wrong[0][1:], sep="\n  ", flush=True)
    if not options.fuzz:
        samples.RECORDED.write_text(json.dumps(recorded, indent=0) + "\n")
    raise SystemExit(f"seed {seed}: {', '.join(differing)} differ" if differing else 0)


if __name__ == "__main__":
    main()
