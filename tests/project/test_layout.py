"""The layout that docs/architecture.md promises."""

import re

import support

SOURCE = support.ROOT / "service" / "tokmap"


def test_no_folder_has_more_than_twelve_loose_modules():
    counts = {init.parent: len([*init.parent.glob("[!_]*.py")]) for init in SOURCE.rglob("__init__.py")}
    assert len(counts) > 20
    assert {folder: count for folder, count in counts.items() if count > 12} == {}


def test_the_formats_name_no_engine():
    sources = {path: path.read_text(encoding="utf-8") for path in (SOURCE / "chat").rglob("*.py")}
    assert sources
    assert [path for path, text in sources.items() if re.search(r"(?i)vllm|sglang|llama.cpp", text)] == []
