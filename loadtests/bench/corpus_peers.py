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

    source = gigatoken.ParquetFileSource if corpus.endswith(".parquet") else gigatoken.JsonlFileSource
    ids = gigatoken.Tokenizer(path).encode_files(source([corpus]))
    flat = awkward.to_numpy(awkward.flatten(ids))
    if output.endswith(".npy"):
        return np.save(output, flat)

    import pyarrow as pa
    from pyarrow import parquet

    # It writes no Parquet itself. These are the writer's options that tokmap uses.
    column = pa.ListArray.from_arrays(np.asarray(ids.layout.offsets, np.int32), flat.view(np.int32))
    table = parquet.ParquetFile(corpus).read().append_column("input_ids", column)
    parquet.write_table(table, output, row_group_size=2000, use_dictionary=["id"], write_statistics=["id"])


def datasets(path: str, corpus: str, output: str) -> None:
    """One process with the tokenizer's own threads. The result stays in the cache, which is `output`."""
    import datasets
    from transformers import PreTrainedTokenizerFast

    datasets.disable_progress_bars()
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=path)
    options = {"add_special_tokens": False, "return_attention_mask": False, "return_token_type_ids": False}
    rows = datasets.Dataset.from_parquet(corpus, cache_dir=output)
    rows.map(lambda batch: tokenizer(batch["text"], **options), batched=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (tokenizers, gigabpe, gigatoken, datasets)}
    jobs[sys.argv[1]](*sys.argv[2:])
