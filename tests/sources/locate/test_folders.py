"""What config files add to a tokenizer.json, and how files are found, recognised and refused."""

import codecs
import gzip
import json

import pytest
from transformers import AutoTokenizer

import support
import tokmap
from source_samples import byte_level, contents, every_format, trained_spm, word_list, write, write_file
from tokmap.errors import SourceError
from tokmap.format import container
from tokmap.sources import reader
from tokmap.sources.locate import origin

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 2464616\n"


def read(folder, files, **options):
    return reader.read(write(folder, {"tokenizer.json": byte_level()} | files), **options)


@pytest.mark.parametrize("name", ["gpt2", "bert", "roberta", "t5", "smollm2", "minilm"])
def test_hub_models_have_the_roles_tokens_and_template_that_transformers_finds(name):
    spec, reference = (
        reader.read(support.HUB_MODELS[name]),
        AutoTokenizer.from_pretrained(support.HUB_MODELS[name]),
    )
    assert {f"{role}_token": token for role, token in spec.info.roles.items()} == reference.special_tokens_map
    assert {token.content: token.id for token in spec.added_tokens} == reference.get_added_vocab()
    assert spec.info.chat_templates.get("default") == reference.chat_template
    assert spec.info.max_length == (256 if name == "minilm" else reference.model_max_length)


@pytest.mark.parametrize("name", ["gpt2", "bert", "roberta", "t5"])
def test_a_bare_tokenizer_json_has_its_models_roles(name):
    assert (
        reader.read(support.tokenizer_json(name)).info.roles
        == reader.read(support.HUB_MODELS[name]).info.roles
    )


def test_configs_add_tokens_as_transformers_does_but_leave_the_pipeline_alone(tmp_path):
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "add_bos_token": True,
        "bos_token": "<s>",
        "unk_token": None,
        "extra_special_tokens": {"image_token": "<image>"},
        "added_tokens_decoder": {
            "0": {"content": "<|endoftext|>", "lstrip": True},
            "777": {"content": "<a>"},
        },
    }
    spec = read(tmp_path, {"tokenizer_config.json": settings})
    assert {t.content: t.id for t in spec.added_tokens} == AutoTokenizer.from_pretrained(
        tmp_path
    ).get_added_vocab()
    assert spec.info.roles == {"bos": "<s>", "image": "<image>"}
    bare = reader.read(tmp_path / "tokenizer.json")
    assert (spec.added_tokens[0], spec.post_processors) == (bare.added_tokens[0], bare.post_processors)


def test_no_role_is_guessed_where_a_chat_template_would_see_it(tmp_path):
    assert read(tmp_path, {"chat_template.jinja": "{{ bos_token }}"}).info.roles == {}


@pytest.mark.parametrize(
    ("model", "stated", "option", "expected"),
    [
        ({"max_position_embeddings": 4096}, 512, 100, 100),
        ({"max_position_embeddings": 4096}, 512, None, 4096),
        ({"text_config": {"max_position_embeddings": 8192}}, None, None, 8192),
        ({"model_type": "xlm-roberta", "max_position_embeddings": 514}, None, None, 512),
        ({"time_step_limit": float("inf")}, 512, None, 512),
        ({}, int(1e30), None, None),
        ({}, 1e30, None, None),
    ],
)
def test_maximum_length(model, stated, option, expected, tmp_path):
    files = {"config.json": model, "tokenizer_config.json": {"model_max_length": stated}}
    assert read(tmp_path, files, max_length=option).info.max_length == expected


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": {"chat_template": "one"}},
        {
            "tokenizer_config.json": {
                "chat_template": [{"name": n, "template": n} for n in ("default", "tool_use")]
            }
        },
        {"tokenizer_config.json": {"chat_template": "ignored"}, "additional_chat_templates/rag.jinja": "r"},
        {"chat_template.jinja": "a\r\nb", "additional_chat_templates/rag.jinja": "r"},
    ],
)
def test_chat_templates_are_found_where_transformers_finds_them(files, tmp_path):
    info = read(tmp_path, {"config.json": {"model_type": "llama"}} | files).info
    expected = AutoTokenizer.from_pretrained(tmp_path).chat_template
    assert info.chat_templates == (expected if isinstance(expected, dict) else {"default": expected})
    assert "chat_template" not in info.tokenizer_config


def test_subfolders_that_hold_a_tokenizer_are_named(tmp_path):
    files = {
        "0_Transformer/tokenizer.json": byte_level(),
        "1_Pooling/config.json": {},
        ".git/x/vocab.txt": "",
    }
    with pytest.raises(SourceError, match=rf"subfolders do \('0_Transformer'\).*'{tmp_path}/0_Transformer'"):
        reader.read(write(tmp_path, files))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"config.json": {"vision_config": {}}}, "processor's"),
        ({"preprocessor_config.json": {"size": 3}, "chat_template.jinja": "other"}, "processor's"),
        ({"chat_template.jinja": "processor's"}, None),
        ({"config.json": {"model_type": "llama"}}, None),
    ],
)
def test_a_processors_template_is_kept_beside_the_tokenizers(files, expected, tmp_path):
    templates = {
        "tokenizer_config.json": {"chat_template": "own"},
        "chat_template.json": {"chat_template": "processor's"},
    }
    assert read(tmp_path, templates | files).info.processor_template == expected


def test_the_digest_depends_on_tokenizer_files_and_not_on_paths(tmp_path):
    digest = read(tmp_path / "a", {}).info.source_digest
    assert (
        read(tmp_path / "b", {"README.md": "x", "vocab.txt": "x", "model.tok": "x"}).info.source_digest
        == digest
    )
    assert read(tmp_path / "c", {"config.json": {}}).info.source_digest != digest
    first, second = (reader.read(write_file(tmp_path, name, byte_level())) for name in ("x.json", "y"))
    assert first.info.source_digest == second.info.source_digest


def resaved(content):
    """As a Windows editor would save it. JSON keys are sorted too."""
    if isinstance(content, bytes) and not content.endswith(b"\n"):
        return content
    if isinstance(content, dict):
        content = json.dumps(content, sort_keys=True, indent=4, ensure_ascii=False)
    return codecs.BOM_UTF8 + (content if isinstance(content, bytes) else content.encode()).replace(
        b"\n", b"\r\n"
    )


@pytest.mark.parametrize("name", every_format())
def test_a_byte_order_mark_crlf_and_key_order_change_nothing(name, tmp_path):
    files, options = every_format()[name]
    clean = reader.read(write(tmp_path / "clean", files), **options)
    saved = reader.read(write(tmp_path / "saved", {n: resaved(c) for n, c in files.items()}), **options)
    assert contents(saved) == contents(clean)


@pytest.mark.parametrize(
    ("name", "ending"),
    [("vocab.json", b"\r"), ("vocab.json", b" \n \n"), ("vocab.txt", b"\r"), ("tiktoken", b"\r")],
)
def test_other_line_endings_change_nothing(name, ending, tmp_path):
    files, options = every_format()[name]
    clean = reader.read(write(tmp_path, files), **options)
    lines = tmp_path / list(files)[-1]
    lines.write_bytes(lines.read_bytes().replace(b"\n", ending))
    assert contents(reader.read(tmp_path, **options)) == contents(clean)


@pytest.mark.parametrize(
    "name", ["tokenizer.json", "sentencepiece", "tiktoken", "tekken", "vocab.txt", "flat"]
)
def test_a_file_is_recognised_whatever_its_name(name, tmp_path):
    files, options = every_format()[name]
    (content,) = files.values()
    assert reader.read(write_file(tmp_path, "download.json", content), **options).info.source_format == name


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \r\n", "is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        ("\n<!DOCTYPE html><html><title>404</title>", "HTML page"),
        ('{"error": "Invalid credentials"}', "error reply.*Invalid credentials"),
        ("Entry not found", "no tokenizer format.*Entry not found"),
        (json.dumps(byte_level())[:-40], "not valid JSON"),
        (json.dumps(byte_level()).encode("utf-16"), "UTF-16"),
        (gzip.compress(b"{}", mtime=0), "compressed archive"),
        (container.MAGIC + bytes(64), "compiled .tok file already"),
        (trained_spm()[:3000], "truncated"),
        ({"a": 0}, "needs its merges.txt"),
        ("#version: 0.2\na b\n", "needs its vocab.json"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
@pytest.mark.parametrize("in_folder", [False, True])
def test_what_is_not_a_tokenizer_is_named_and_leaves_no_output(content, message, in_folder, tmp_path):
    path = write_file(tmp_path, "tokenizer.model", content)
    with pytest.raises(SourceError, match=f"tokenizer.model: .*{message}"):
        tokmap.compile(tmp_path if in_folder else path, tmp_path / "out.tok")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": {}}, "holds no tokenizer file"),
        ({"a.model": trained_spm(), "b.model": trained_spm("bpe")}, "several tokenizers"),
        ({"vocab.txt": word_list(), "config.json": LFS_POINTER}, "config.json: is a Git LFS pointer"),
        (
            {"vocab.txt": word_list(), "tokenizer_config.json": "{"},
            "tokenizer_config.json: is not valid JSON",
        ),
        ({"vocab.txt": word_list(), "tokenizer_config.json": {"bos_token": 1}}, "bos_token must be a token"),
        ({"vocab.txt": "no\nunknown\ntoken\n"}, "needs a unk_token"),
        ({"vocab.json": {"a": 0}, "merges.txt": LFS_POINTER}, "merges.txt: is a Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_folder_is_refused_with_the_file_and_the_cause(files, message, tmp_path):
    with pytest.raises(SourceError, match=message):
        reader.read(write(tmp_path, files))


def test_a_dangling_link_is_not_passed_over(tmp_path):
    (tmp_path / "tokenizer_config.json").symlink_to("../../blobs/gone")
    with pytest.raises(SourceError, match=r"cannot read .*tokenizer_config\.json"):
        read(tmp_path, {})


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(origin.MAX_FILE_BYTES + 1)
    with pytest.raises(SourceError, match="larger than 128 MiB"):
        reader.read(tmp_path / "weights")


@pytest.mark.parametrize("name", ["tokenizer.json", "models/tokenizer.model", "./missing", "./a/b/c", "a\0b"])
def test_a_missing_path_is_not_taken_for_a_hub_id(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SourceError, match="cannot read"):
        reader.read(name)
