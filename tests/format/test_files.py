"""What opening a file refuses."""

import struct
import subprocess
import sys

import pytest
import xxhash

import support
import tokmap
from tokmap.format import container, spec_sections

TEXTS = ["", "Hello, wörld! It's 1234 <s>中文</s>\n\n  the end", "ﬁne  café\tthere"]


@pytest.fixture(scope="module")
def image():
    return support.compiled("gpt2").read_bytes()


def resealed(image, offset, format, value):
    changed = bytearray(image)
    struct.pack_into(format, changed, offset, value)
    struct.pack_into("<Q", changed, 8, xxhash.xxh3_64_intdigest(changed[16:]))
    return changed


def opened(tmp_path, data):
    (tmp_path / "model.tok").write_bytes(data)
    return tokmap.Tokenizer.open(tmp_path / "model.tok")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: b"", "is empty"),
        (lambda image: image[:5], "truncated"),
        (lambda image: image[:-1], "truncated"),
        (lambda image: image + b"\n", "damaged"),
        (lambda image: b'{"model": {}}', "not a .tok file"),
        (lambda image: image.replace(b"\n", b"\r\n"), "not a .tok file"),
        (lambda image: resealed(image, 16, "<I", 2), "too new: it has format version 2"),
        (lambda image: resealed(image, 32, "<Q", 2**60), "header is impossible"),
        (
            lambda image: resealed(image, 40, "<24s", b"future"),
            "too new: it requires the unknown section 'future'",
        ),
        (lambda image: resealed(image, 72, "<Q", 2**63), "lies outside"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(image, tmp_path, change, cause):
    with pytest.raises(tokmap.FileError, match=cause):
        opened(tmp_path, change(image))


def test_a_flipped_bit_anywhere_is_refused(image, tmp_path):
    for offset in [*range(48), *range(48, len(image), len(image) // 20), len(image) - 1]:
        changed = bytearray(image)
        changed[offset] ^= 4
        with pytest.raises(tokmap.FileError):
            opened(tmp_path, changed)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(tokmap.FileError, match="No such file"):
        tokmap.Tokenizer.open(tmp_path / "absent.tok")
    with pytest.raises(tokmap.FileError, match="directory"):
        tokmap.Tokenizer.open(tmp_path)


def test_an_unknown_optional_section_is_ignored(tmp_path):
    file = container.TokFile(str(support.compiled("gpt2")))
    sections = {name: file.section(name) for name in file.sections}
    spec = {name: sections.pop(name) for name in container.SPEC_SECTIONS}
    tokenizer = opened(tmp_path, container.pack(spec, sections | {"future": b"anything"})[0])
    assert tokenizer.encode("Hello, world").tolist() == support.reference("gpt2").encode("Hello, world").ids


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_tables_of_another_layout_are_rebuilt_with_a_warning(name, tmp_path):
    file = container.TokFile(str(support.compiled(name)))
    bare, _ = container.pack(
        spec_sections.to_sections(spec_sections.read_spec(file)), {"plan": b"of another time"}
    )
    with pytest.warns(UserWarning, match="rebuilt"):
        tokenizer = opened(tmp_path, resealed(bare, 20, "<I", container.LAYOUT_VERSION + 1))
    assert tokenizer.encode(TEXTS[1]).tolist() == support.reference(name).encode(TEXTS[1]).ids


def test_the_same_source_gives_the_same_bytes_in_any_process(tmp_path):
    code = "import sys, tokmap; tokmap.compile(*sys.argv[1:])"
    environment = ["env", "PYTHONHASHSEED=7", "TOKMAP_SIMD=portable"]
    subprocess.run(
        [*environment, sys.executable, "-c", code, support.HUB_MODELS["gpt2"], tmp_path / "again.tok"],
        check=True,
    )
    assert (tmp_path / "again.tok").read_bytes() == support.compiled("gpt2").read_bytes()


def test_using_a_file_imports_no_reader_compiler_or_server():
    code = "import sys, tokmap; t = tokmap.Tokenizer.open(sys.argv[1])\n"
    code += "t.decode(t.encode('a')); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, support.compiled("t5")], text=True).split()
    assert "tokmap.tokenizer" in modules
    unwanted = {
        "tokmap.sources",
        "tokmap.compiler",
        "tokmap.server",
        "fastapi",
        "jinja2",
        "regex",
        "huggingface_hub",
    }
    assert not unwanted.intersection(modules)
