"""A model's maximum length is the one that vLLM derived."""

import json

import pytest

from source_samples import byte_level, write
from sources.transformers import lengths
from tokmap.sources import reader


@pytest.mark.parametrize("name", lengths.CASES)
def test_the_recorded_lengths(name, tmp_path):
    expected = json.loads(lengths.RECORD.read_text())["lengths"][name]
    assert reader.read(lengths.fill(tmp_path, name)).info.max_length == expected


@pytest.mark.parametrize("file", ["config.json", "tokenizer_config.json"])
def test_a_length_may_be_quoted(file, tmp_path):
    folder = write(tmp_path, {"tokenizer.json": byte_level(), file: {"model_max_length": "2048"}})
    assert reader.read(folder).info.max_length == 2048
