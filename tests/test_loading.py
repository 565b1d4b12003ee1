"""When a source is compiled, where the result is kept, and when it is used again."""

import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import tokenizers

import tokmap
from source_samples import PATTERN, byte_level, flat_file, rank_file, small_ranks, write, write_file
from tokmap import _kernels, loading
from tokmap.format import container
from tokmap.sources.locate import cache as cache_module

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMAP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "my.model", {"tokenizer.json": byte_level()})


def load(source, **options):
    loaded = loading.load(str(source), **options)
    expected = tokenizers.Tokenizer.from_str(json.dumps(byte_level())).encode("a call").ids
    assert loaded.model.encode("a call").tolist() == expected
    return loaded


def test_a_folder_is_compiled_once_into_the_cache(folder, cache, caplog):
    with caplog.at_level("INFO", "tokmap"):
        first, second = load(folder), load(folder)
    assert (first.name, first.compiled, second.compiled) == ("my.model", True, False)
    assert Path(second.model.file.path).is_relative_to(cache)
    assert [path.name for path in folder.iterdir()] == ["tokenizer.json"]
    assert caplog.text.count("is not compiled; compiling it") == 1


@pytest.mark.parametrize(("content", "said"), [(b"", "is empty"), (loading.MAGIC + bytes(100), "is damaged")])
def test_a_damaged_model_tok_is_left_alone_and_the_log_says_why(content, said, folder, caplog):
    assert load(write(folder, {"model.tok": content})).compiled
    assert said in caplog.text
    assert (folder / "model.tok").read_bytes() == content


@pytest.mark.parametrize("changed", ["files", "compiler"])
def test_a_stale_model_tok_is_left_alone_and_its_options_are_kept(changed, folder, caplog, monkeypatch):
    tokmap.compile(folder, folder / "model.tok", max_length=77)
    before = (folder / "model.tok").read_bytes()
    if changed == "files":
        write(folder, {"added_tokens.json": {"<tool>": 500}})
    else:
        monkeypatch.setattr(cache_module, "code_digest", lambda: "next")
    first, second = load(folder), load(folder)
    assert (first.compiled, second.compiled, second.model.info.max_length) == (True, False, 77)
    assert second.model.token_to_id("<tool>") == (500 if changed == "files" else None)
    assert "only the folder is used, with its max_length" in caplog.text
    assert (folder / "model.tok").read_bytes() == before


def test_a_rank_files_options_outlast_a_change_to_its_folder(tmp_path):
    write(tmp_path, {"a.tiktoken": rank_file(small_ranks())})
    tokmap.compile(tmp_path, tmp_path / "model.tok", pattern=PATTERN, special_tokens={"<end>": 300})
    write(tmp_path, {"chat_template.jinja": "{{ 'the' }}<end>"})
    assert tokmap.load(tmp_path).encode_chat([{"role": "user", "content": ""}]).tolist() == [258, 300]


def test_a_stale_model_tok_whose_options_are_unknown_is_refused(tmp_path, caplog, monkeypatch):
    ids = byte_level()["model"]["vocab"]
    folder = write(tmp_path / "flat", {"tokenizer.bin": flat_file(ids, {})})
    tokmap.compile(folder, folder / "model.tok", config=write_file(tmp_path, "a.json", byte_level()))
    monkeypatch.setattr(cache_module, "code_digest", lambda: "next")
    assert not load(folder).compiled
    assert "does not record its options" in caplog.text
    with pytest.raises(tokmap.SourceError, match="run `tokmap compile`"):
        load(write(folder, {"chat_template.jinja": "new"}))


def test_a_model_tok_compiled_elsewhere_or_with_options_is_used(folder, tmp_path):
    twin = write(tmp_path / "twin", {"tokenizer.json": byte_level()})
    tokmap.compile(twin, folder / "model.tok", max_length=7)
    loaded = load(folder)
    assert (loaded.compiled, loaded.model.info.max_length) == (False, 7)


def test_a_model_tok_with_no_source_beside_it_is_used_or_refused(folder):
    tokmap.compile(folder, folder / "model.tok")
    (folder / "tokenizer.json").unlink()
    assert not load(write(folder, {"config.json": {}})).compiled
    with pytest.raises(tokmap.FileError, match="is empty"):
        load(write(folder, {"model.tok": b""}))


def test_older_tables_are_rebuilt_and_never_written_back(folder, monkeypatch):
    with monkeypatch.context() as patch:
        for module in container, loading:
            patch.setattr(module, "LAYOUT_VERSION", module.LAYOUT_VERSION - 1)
        tokmap.compile(folder, folder / "model.tok", max_length=7)
    before = (folder / "model.tok").read_bytes()
    (folder / "tokenizer.json").unlink()
    for source in folder, folder / "model.tok":
        with pytest.warns(UserWarning, match="rebuilt"):
            loaded = load(source)
        assert (loaded.compiled, loaded.model.info.max_length) == (True, 7)
    assert (folder / "model.tok").read_bytes() == before


def test_a_released_model_tok_keeps_its_length_while_its_folder_is_unchanged(tmp_path, caplog):
    folder = shutil.copytree(RELEASED / "v1-chat", tmp_path / "released")
    shutil.copy(RELEASED / "v1-chat.tok", folder / "model.tok")
    loaded = loading.load(folder)
    assert (loaded.compiled, loaded.model.info.max_length) == (True, 55)
    assert "another version of tokmap" in caplog.text
    write(folder, {"config.json": {"max_position_embeddings": 4096}})
    assert loading.load(folder).model.info.max_length == 4096


def test_load_takes_the_options_of_compiling_and_of_opening(folder, tmp_path):
    write(folder, {"tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}})
    usual, short = tokmap.load(folder), tokmap.load(str(folder), max_length=5, ids_of="engine", cache=False)
    assert (usual.max_length, short.max_length, tokmap.load(folder).path) == (None, 5, usual.path)
    assert short.encode("the").tolist() == usual.encode(" the").tolist() != usual.encode("the").tolist()
    assert pickle.loads(pickle.dumps(short)).encode("the").tolist() == short.encode("the").tolist()
    ranks = write_file(tmp_path, "a.tiktoken", rank_file(small_ranks()))
    for id in 300, 301:
        assert tokmap.load(ranks, pattern=PATTERN, special_tokens={"<end>": id}).encode("<end>").tolist() == [
            id
        ]
    with pytest.raises(tokmap.SourceError, match="is a compiled"):
        tokmap.load(usual.path, max_length=5)
    with pytest.raises(tokmap.SourceError, match="No such file"):
        tokmap.load(Path("not-a/hub-id"))


def test_a_flat_files_config_is_part_of_what_is_cached(tmp_path):
    flat = write_file(tmp_path, "tokenizer.bin", flat_file(byte_level()["model"]["vocab"], {}))
    plain = tokmap.load(flat, config=write_file(tmp_path, "a.json", byte_level()))
    lowering = byte_level() | {"normalizer": {"type": "Lowercase"}}
    lowered = tokmap.load(flat, config=write_file(tmp_path, "a.json", lowering))
    assert lowered.encode("THE").tolist() == plain.encode("the").tolist()


def test_the_cache_key_changes_with_every_file_that_compiling_uses(folder, tmp_path, monkeypatch):
    package = Path(tokmap.__file__).parent
    script = "import sys, tokmap.loading; tokmap.loading.load(sys.argv[1])\n"
    script += "print(*(m.__file__ for n, m in sys.modules.items() if n.startswith('tokmap')), sep='\\n')"
    used = subprocess.check_output([sys.executable, "-c", script, folder], text=True).splitlines()
    copy = shutil.copytree(package, tmp_path / "copy", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    changed = [copy / Path(path).relative_to(package) for path in used if path.endswith(".py")]
    assert copy / "compiler" / "tables.py" in changed
    extension = write_file(tmp_path, "kernels.so", b"")
    monkeypatch.setattr(_kernels, "__file__", str(extension))
    monkeypatch.setattr(cache_module, "code_digest", partial(cache_module.code_digest.__wrapped__, copy))
    keys = [cache_module.compiler_digest()]
    for path in [*changed, copy / "unicode" / "tables.txt", extension]:
        path.write_bytes(path.read_bytes() + b"#")
        keys.append(cache_module.compiler_digest())
    assert len(set(keys)) == len(keys)


def test_a_file_is_kept_by_content_and_compiler_version(tmp_path, cache, monkeypatch):
    first = load(write_file(tmp_path, "first.json", byte_level()))
    assert (first.name, first.compiled) == ("first", True)
    assert Path(first.model.file.path).is_relative_to(cache)
    assert not load(write_file(tmp_path, "second.json", byte_level())).compiled
    assert load(write_file(tmp_path, "first.json", byte_level() | {"normalizer": {"type": "NFC"}})).compiled
    monkeypatch.setattr(cache_module, "compiler_digest", lambda: "next")
    assert load(tmp_path / "second.json").compiled


def test_a_compiled_file_is_recognised_by_content(folder, tmp_path):
    tokmap.compile(folder, tmp_path / "compiled.json")
    assert not load(tmp_path / "compiled.json").compiled


def test_with_no_writable_cache_a_temporary_file_lasts_as_long_as_the_process(folder, cache):
    cache.write_text("a file, where a folder should be")
    script = "import sys, tokmap.loading as s; t = s.load(sys.argv[1]).model\n"
    script += "print(t.file.path, len(t.encode('a')))"
    result = subprocess.run(
        [sys.executable, "-c", script, folder / "tokenizer.json"], capture_output=True, text=True, check=True
    )
    path, count = result.stdout.split()
    assert (count, Path(path).exists()) == ("1", False)
    assert "using a temporary file" in result.stderr


def test_starting_together_compiles_once(folder):
    with ThreadPoolExecutor(4) as pool:
        assert sum(loaded.compiled for loaded in pool.map(load, [folder] * 4)) == 1


@pytest.mark.parametrize("name", ["", "model.tok"])
def test_opening_a_compiled_source_imports_no_reader_or_compiler(name, folder):
    tokmap.compile(folder, folder / "model.tok")
    script = "import sys, tokmap.loading; tokmap.loading.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, folder / name], text=True).split()
    assert "tokmap.loading" in modules
    assert not {"tokmap.sources.reader", "tokmap.compiler", "huggingface_hub", "pydantic"} & set(modules)
