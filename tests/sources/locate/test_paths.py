"""The paths that a source depends on."""

import pytest

from source_samples import every_format, write
from tokmap.errors import SourceError
from tokmap.sources.locate import origin, paths


@pytest.mark.parametrize("name", ["models/qwen", "gpt-4o"])
def test_a_path_that_goes_missing_stays_a_path(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (paths.pinned(name), paths.watched(name)) == (name, [])
    (tmp_path / name).mkdir(parents=True)
    pinned = paths.pinned(name)
    (tmp_path / name).rmdir()
    with pytest.raises(SourceError, match="No such file"):
        origin.locate(pinned)
    assert [path.absolute() for path in paths.watched(pinned)] == [tmp_path / name]


@pytest.mark.parametrize("named", [False, True], ids=["folder", "file"])
@pytest.mark.parametrize("kind", ["tokenizer.json", "folder", "tiktoken", "tekken", "vocab.json", "flat"])
def test_every_file_that_is_read_is_listed(kind, named, tmp_path, monkeypatch):
    files, _ = every_format()[kind]
    more = {"config.json": {"model_type": "a"}, "additional_chat_templates/a.jinja": "a", "README.md": "a"}
    write(tmp_path, files | more)
    source = tmp_path / next(iter(files)) if named else tmp_path
    read = []
    monkeypatch.setattr(origin, "read_file", lambda path: read.append(path) or path.read_bytes())
    origin.locate(source)
    assert read and set(read) <= set(paths.files_read(source)) <= set(paths.watched(source))
    assert tmp_path / "README.md" not in paths.watched(source)


def test_absent_files_are_watched_and_a_folders_model_tok_is_an_input_only_for_loading(tmp_path):
    write(tmp_path, {"tokenizer.json": "", "model.tok": ""})
    assert tmp_path / "chat_template.jinja" in paths.watched(tmp_path)
    assert tmp_path / "tokenizer_config.json" in paths.watched(tmp_path / "tokenizer.json")
    assert paths.files_read(tmp_path) == [tmp_path / "model.tok", tmp_path / "tokenizer.json"]
    assert paths.files_read(tmp_path, compiled=False) == [tmp_path / "tokenizer.json"]
