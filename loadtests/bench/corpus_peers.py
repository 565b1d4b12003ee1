"""A peer's work on a corpus, in its own environment: corpus_peers.py JOB TOKENIZER CORPUS OUTPUT"""

import json
import sys
from pathlib import Path

VOCAB_SIZE = 32_000


def _described(path: str) -> tuple[dict, list[str]]:
    described = json.loads(Path(path).read_bytes())
    return described, [token["content"] for token in described["added_tokens"]]


def tokenizers(path: str, corpus: str, output: str) -> None:
    from tokenizers import Tokenizer, pre_tokenizers, trainers

    described, special = _described(path)
    described["model"] |= {"vocab": {}, "merges": []}
    tokenizer = Tokenizer.from_str(json.dumps(described | {"added_tokens": []}))
    options = {"special_tokens": special, "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    tokenizer.train([corpus], trainers.BpeTrainer(vocab_size=VOCAB_SIZE, show_progress=False, **options))
    tokenizer.save(output)


def gigabpe(path: str, corpus: str, output: str) -> None:
    import gigabpe

    options = {"pretokenizer": "bytelevel", "special_tokens": _described(path)[1]}
    gigabpe.train_tokenizer([corpus], vocab_size=VOCAB_SIZE, output=output, **options)


def gigatoken(path: str, corpus: str, output: str) -> None:
    import awkward
    import gigatoken
    import numpy as np

    ids = gigatoken.Tokenizer(path).encode_files(gigatoken.JsonlFileSource([corpus]))
    np.save(output, awkward.to_numpy(awkward.flatten(ids)))


if __name__ == "__main__":
    {"tokenizers": tokenizers, "gigabpe": gigabpe, "gigatoken": gigatoken}[sys.argv[1]](*sys.argv[2:])
