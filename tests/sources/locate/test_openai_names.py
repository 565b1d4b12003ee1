"""OpenAI's names, against tiktoken on the same cache. A folder stands in for the publisher."""

import hashlib

import pytest
import tiktoken
from tiktoken import model as tiktoken_models
from tiktoken_ext import openai_public

import support
import tokmap
from tokmap.sources.locate import openai_names

TEXT = "Héllo's  世界 12345<|endoftext|><|endofprompt|><|reserved_200018|><|start|><|fim_prefix|>"


def published(name):
    return support.data_folder() / "original" / f"{name}.tiktoken"


def cached(folder, name):
    url = f"{openai_names.PUBLISHER}/{name}.tiktoken"
    return folder / hashlib.sha1(url.encode()).hexdigest()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


def test_names_mean_what_they_mean_to_tiktoken():
    dated = [f"{prefix}2025-01" for prefix in tiktoken_models.MODEL_PREFIX_TO_ENCODING]
    for name in {*tiktoken_models.MODEL_TO_ENCODING, *dated} - {"gpt2", "gpt-2"}:
        assert openai_names.encoding_of(name) == tiktoken.encoding_name_for_model(name), name
    for name in set(openai_public.ENCODING_CONSTRUCTORS) - {"gpt2"}:
        assert openai_names.encoding_of(name) == name
    for name in "gpt2", "openai/gpt-oss-20b", "gpt-oss-20b.gguf", "gpt-5.tok", "t5-small":
        assert openai_names.encoding_of(name) is None


@pytest.mark.parametrize(("name", "file"), [("gpt-4", "cl100k_base"), ("o200k_harmony", "o200k_base")])
def test_the_ids_are_tiktokens(cache, tmp_path, name, file):
    cached(cache, file).symlink_to(published(file))
    reference = tiktoken.Encoding(**openai_public.ENCODING_CONSTRUCTORS[openai_names.encoding_of(name)]())
    tokmap.compile(name, tmp_path / "model.tok")
    ours, ids = tokmap.Tokenizer.open(tmp_path / "model.tok"), reference.encode(TEXT, allowed_special="all")
    assert ours.encode(TEXT).tolist() == ids
    assert ours.decode(ids, False) == reference.decode(ids)
    assert ours.count(TEXT, parse_special_tokens=False) == len(reference.encode_ordinary(TEXT))


def test_a_download_is_checked_and_kept(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(openai_names, "PUBLISHER", tmp_path.as_uri())
    data, kept = published("cl100k_base").read_bytes(), cached(cache, "cl100k_base")
    kept.write_bytes(data[:-1])
    with pytest.raises(tokmap.SourceError, match=f"cannot be fetched .* put it at {kept}"):
        openai_names.rank_file("cl100k_base")
    (tmp_path / "cl100k_base.tiktoken").write_bytes(data[:-1])
    with pytest.raises(tokmap.SourceError, match="does not have the SHA-256 of cl100k_base"):
        openai_names.rank_file("cl100k_base")
    (tmp_path / "cl100k_base.tiktoken").write_bytes(data)
    assert openai_names.rank_file("cl100k_base") == data == kept.read_bytes()


def test_a_local_path_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gpt-4o").mkdir()
    assert openai_names.encoding_of("gpt-4o") is None
