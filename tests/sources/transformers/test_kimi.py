"""Kimi K2's folder, against tiktoken run as the model's own class runs it."""

import re

import pytest
import tiktoken

from source_samples import TEXTS, opened, rank_file, small_ranks, write
from tokmap.errors import SourceError
from tokmap.sources import reader
from tokmap.sources.transformers import kimi

RANKS = small_ranks()
NAMES = {0: "[BOS]", 1: "[EOS]", 2: "<|im_end|>", 11: "<|tool_calls_section_begin|>", 254: "[UNK]"}
CONFIG = {
    "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
    "tokenizer_class": "TikTokenTokenizer",
    "unk_token": "[UNK]",
    "added_tokens_decoder": {
        len(RANKS) + at: {"content": name, "special": "tool" not in name} for at, name in NAMES.items()
    },
}


def folder_for(folder, config=CONFIG, code=""):
    files = {
        "tiktoken.model": rank_file(RANKS),
        "tokenizer_config.json": config,
        "tokenization_kimi.py": code,
    }
    return write(folder, files | {"config.json": {"model_type": "kimi_k2"}})


def expected(text):
    special = {NAMES.get(at, f"<|reserved_token_{len(RANKS) + at}|>"): len(RANKS) + at for at in range(256)}
    encoding = tiktoken.Encoding("kimi", pat_str=kimi.PATTERN, mergeable_ranks=RANKS, special_tokens=special)
    ids = []
    for passage in re.split(f"({'|'.join(map(re.escape, NAMES.values()))})", text):
        for part in (passage[at : at + 400_000] for at in range(0, len(passage), 400_000)):
            runs = re.finditer(r"\s+|\S+", part)
            cuts = [0, *(at for run in runs for at in range(run.start() + 25_000, run.end(), 25_000))]
            for start, end in zip(cuts, [*cuts[1:], None], strict=True):
                ids += encoding.encode(part[start:end], allowed_special="all")
    return ids


def test_texts_short_and_long(tmp_path):
    model = opened(folder_for(tmp_path))._model
    long = ["x " + "the" * 20_000, "é" + " " * 50_003 + "a", "[BOS]" + "é thing" * 57_142 + "é é the end"]
    for text in [*TEXTS, "[BOS]a<|im_end|>中文abc<|reserved_token_280|><|tool_calls_section_begin|>", *long]:
        assert model.engine_pipeline.encode(text).tolist() == expected(text), text[:40]
    assert model.decode(expected("[BOS]<|tool_calls_section_begin|>")) == "<|tool_calls_section_begin|>"


def test_its_code_is_searched_for_what_its_revisions_change(tmp_path):
    assert not reader.read(folder_for(tmp_path)).info.sorts_tools
    spec = reader.read(folder_for(tmp_path, code="num_reserved_special_tokens + 2\ndeep_sort_dict(tools)"))
    assert (spec.info.sorts_tools, len(spec.added_tokens)) == (True, 258)


def test_a_role_without_an_id_is_refused(tmp_path):
    with pytest.raises(SourceError, match="lacks the token '<p>'"):
        reader.read(folder_for(tmp_path, CONFIG | {"pad_token": "<p>"}))
