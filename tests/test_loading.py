"""When a source is compiled, where the result is kept, and when it is used again."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tokenizers

import tokmap
from source_samples import byte_level, write, write_file
from tokmap import _kernels, compiler, loading
from tokmap.format import container, spec_sections

TEXT = "the assignment <tool>"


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


def test_a_folder_is_compiled_once_into_its_model_tok(folder, caplog):
    with caplog.at_level("INFO", "tokmap"):
        first, second = load(folder), load(folder)
    assert (first.name, first.compiled, second.compiled) == ("my.model", True, False)
    assert sorted(path.name for path in folder.iterdir()) == ["model.tok", "tokenizer.json"]
    assert caplog.text.count("is not compiled; compiling it") == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"added_tokens.json": {"<tool>": 500}}, "made from another source"),
        ({"model.tok": b""}, "is empty"),
        ({"model.tok": loading.MAGIC + bytes(100)}, "is damaged"),
    ],
)
def test_a_stale_or_damaged_model_tok_is_replaced_and_the_log_says_why(change, said, folder, caplog):
    load(folder)
    assert load(write(folder, change)).compiled
    assert said in caplog.text
    assert not load(folder).compiled


def test_a_model_tok_compiled_elsewhere_or_with_options_is_used(folder, tmp_path):
    twin = write(tmp_path / "twin", {"tokenizer.json": byte_level()})
    tokmap.compile(twin, folder / "model.tok", max_length=7)
    loaded = load(folder)
    assert (loaded.compiled, loaded.model.info.max_length) == (False, 7)


def test_a_model_tok_with_no_source_beside_it_is_used_or_refused(folder):
    load(folder)
    (folder / "tokenizer.json").unlink()
    assert not load(write(folder, {"config.json": {}})).compiled
    with pytest.raises(tokmap.FileError, match="is empty"):
        load(write(folder, {"model.tok": b""}))


def with_older_tables(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "LAYOUT_VERSION", container.LAYOUT_VERSION - 1)
        tokmap.compile(folder, folder / "model.tok", max_length=7)


@pytest.mark.parametrize("alone", [False, True])
def test_a_model_tok_with_older_tables_is_replaced_and_keeps_its_options(alone, folder, monkeypatch):
    with_older_tables(folder, monkeypatch)
    if alone:
        (folder / "tokenizer.json").unlink()
    first, second = load(folder), load(folder)
    assert (first.compiled, second.compiled) == (True, False)
    assert (second.model.is_rebuilt, second.model.info.max_length) == (False, 7)


def test_older_tables_in_a_read_only_place_are_reported_as_compiled_each_time(folder, monkeypatch):
    with_older_tables(folder, monkeypatch)
    before = (folder / "model.tok").read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not bind root.
    for source in folder, folder, folder / "model.tok":
        with pytest.warns(UserWarning, match="rebuilt"):
            assert load(source).compiled
    assert (folder / "model.tok").read_bytes() == before


@pytest.fixture
def released(tmp_path):
    """A folder as the first release left it after serving it."""
    kept = Path(__file__).parent / "released"
    folder = shutil.copytree(kept / "v1-unigram", tmp_path / "released")
    shutil.copy(kept / "v1-unigram.tok", folder / "model.tok")
    return folder


def test_a_released_file_is_said_to_lack_the_engines_pipeline(released, caplog):
    with pytest.warns(UserWarning, match="rebuilt"):
        old = loading.load(str(released / "model.tok")).model
    assert (old.lacks_engine_pipeline, old.engine_pipeline is old) == (True, True)
    assert "lacks the engine's pipeline" in caplog.text
    caplog.clear()
    new = loading.load(str(released)).model
    assert (new.lacks_engine_pipeline, new.info.max_length) == (False, 77)
    assert "is of an earlier release" in caplog.text and "lacks" not in caplog.text


def test_a_released_file_with_a_length_of_its_own_is_kept(released, caplog):
    spec = spec_sections.read_spec(container.TokFile(str(released / "model.tok")))
    spec.info.max_length = 7
    compiler.write(spec, released / "model.tok")
    write(released, {"generation_config.json": {}})
    assert loading.load(str(released)).model.info.max_length == 7
    assert "lacks the engine's pipeline" in caplog.text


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
    keys = [loading._compiler_version(copy)]
    for path in [*changed, copy / "unicode" / "tables.txt", extension]:
        path.write_bytes(path.read_bytes() + b"#")
        keys.append(loading._compiler_version(copy))
    assert len(set(keys)) == len(keys)


def test_a_file_is_kept_by_content_and_compiler_version(tmp_path, cache, monkeypatch):
    first = load(write_file(tmp_path, "first.json", byte_level()))
    assert (first.name, first.compiled) == ("first", True)
    assert Path(first.model.file.path).is_relative_to(cache)
    assert not load(write_file(tmp_path, "second.json", byte_level())).compiled
    assert load(write_file(tmp_path, "first.json", byte_level() | {"normalizer": {"type": "NFC"}})).compiled
    monkeypatch.setattr(loading, "_compiler_version", lambda: "next")
    assert load(tmp_path / "second.json").compiled


def test_a_compiled_file_is_recognised_by_content(folder, tmp_path):
    tokmap.compile(folder, tmp_path / "compiled.json")
    assert not load(tmp_path / "compiled.json").compiled


def test_a_folder_that_cannot_take_model_tok_falls_back_to_the_cache(folder, cache, caplog):
    (folder / "model.tok").mkdir()
    assert Path(load(folder).model.file.path).is_relative_to(cache)
    assert "cannot keep the compiled tokenizer" in caplog.text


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
    load(folder)
    script = "import sys, tokmap.loading; tokmap.loading.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, folder / name], text=True).split()
    assert "tokmap.loading" in modules
    assert not {"tokmap.sources.reader", "tokmap.compiler", "huggingface_hub", "pydantic"} & set(modules)
