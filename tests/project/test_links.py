"""Each link within the repository's Markdown leads to a file, and to a heading of it if it names one."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from support import ROOT

FOLDERS = ("docs", "deploy", "examples", "loadtests", "scripts", "service", "tests")
PAGES = [*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub spells them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)', text):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if url.scheme:
            continue
        if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
            yield link


@pytest.mark.parametrize(
    "page", [str(page.relative_to(ROOT)) for page in sorted(PAGES) if "node_modules" not in page.parts]
)
def test_links_lead_somewhere(page):
    assert not list(broken_links(ROOT / page))


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `.tok` file\n[a](#the-tok-file) [b](page.md#gone) ![c](gone.png) `[d](code)`")
    assert list(broken_links(page)) == ["page.md#gone", "gone.png"]


def test_the_source_files_that_pages_name_exist():
    files = [path.as_posix() for folder in (*FOLDERS, "ext") for path in (ROOT / folder).rglob("*.p*")]
    text = "".join(prose(page) for page in PAGES if "node_modules" not in page.parts)
    named = {*re.findall(r"`([\w/]+/\w+\.(?:py|pxd|pxi))\b", text)}
    assert named and not [name for name in named if not any(file.endswith(f"/{name}") for file in files)]


def test_the_pages_that_code_names_exist():
    files = [ROOT / "Makefile", ROOT / "Dockerfile", ROOT / "pyproject.toml", *ROOT.glob("deploy/**/*.yaml")]
    files += [
        file for folder in ("loadtests", "scripts", "service") for file in (ROOT / folder).rglob("*.py")
    ]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    named = {*re.findall(r"\b(?:docs|tests)/[\w/-]+\.md", text)}
    assert named and not [name for name in named if not (ROOT / name).exists()]
