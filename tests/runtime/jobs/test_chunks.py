"""Chunking has no one right answer, so its properties are checked, with the reference's counts."""

import contextlib
import gzip
import itertools
import json
import random
import textwrap

import pytest
import regex
from click.testing import CliRunner
from markdown_it import MarkdownIt

import support
import tokmap
from pipeline import compare, generate
from tokmap.cli import main

MODELS = ["gpt2", "roberta", "bert", "t5", "mistral_v1", "llama3"]
ROUNDS = 600 if support.FULL else 30
UNITS = [
    "👩‍👩‍👧",
    "🇫🇷🇩🇪",
    "é\u0323",
    "क्षि",
    "한국어",
    "漢字。",
    "ภาษาไทย",
    "Dr. Who. ",
    "Stop! ",
    "\n\n",
    "\r\n",
    "\n# ",
    "\n```\n",
    "\n- ",
    "\n> ",
    "a|b\n-|-\n",
]
DOCS = sorted((support.ROOT / "docs").glob("*.md"))
FERRY = (
    "Intro text that is short.\n\n# Setup\n\nThe old ferry left the harbour before dawn and crossed the bay "
    "in fog. Nobody on board could see the lighthouse until it was very near. The captain slowed the engine "
    "and rang the bell twice."
)


def opened(name):
    return tokmap.Tokenizer.open(support.compiled(name))


def check(ours, reference, text, most, overlap, adds=True, format="text"):
    def count(piece, adds=adds):
        with compare.asking_reference():
            return len(reference.encode(piece, add_special_tokens=adds))

    try:
        chunks = ours.chunk(text, most, overlap, format=format, add_special_tokens=adds)
    except tokmap.InputError as error:
        place = regex.search(r"character at (\d+)", str(error))
        assert place, error
        assert count(text[int(place[1])]) > most
        return []
    graphemes = [found.span() for found in regex.finditer(r"\X", text)]
    inside = {at: text[start:end] for start, end in graphemes for at in range(start + 1, end)}
    covered = 0
    for chunk in chunks:
        assert chunk.text == text[chunk.start : chunk.end] != ""
        assert chunk.count == count(chunk.text) <= most
        assert not text[covered : chunk.start].strip()
        assert count(text[chunk.start : covered], False) <= overlap if chunk.start < covered else True
        for cut in {chunk.start, chunk.end} & inside.keys():
            assert count(inside[cut]) > most, ascii(inside[cut])
        covered = chunk.end
    assert not text[covered:].strip()
    for one, following in itertools.pairwise(chunks):
        assert one.start < following.start
        assert one.end < following.end
    return chunks


@pytest.mark.parametrize("name", MODELS)
def test_the_properties_hold(name):
    ours, reference = opened(name), support.reference(name)
    documents = [text for corpus in support.CORPORA for text in support.documents(corpus, ROUNDS)]
    chunked = 0
    for seed in range(ROUNDS):
        rng = random.Random(f"{name} {seed}")
        text = rng.choice(documents)[:3000] if seed % 2 else generate.rough_text(rng, UNITS, 1500)
        # Versions of Unicode disagree on a virama that follows no consonant.
        text = regex.sub(r"(?<!\p{InSC=Consonant})\u094d", "", text)
        most = rng.choice([6, 9, 20, 64, 200])
        overlap = rng.choice([0, 0, rng.randrange(most - 2)])
        adds = rng.random() < 0.8
        chunks = check(ours, reference, text, most, overlap, adds, rng.choice(["text", "markdown"]))
        chunked += len(chunks) > 1
        for one, following in itertools.pairwise(chunks):
            both = reference.encode(text[one.start : following.end], add_special_tokens=adds)
            assert len(both) > most, "one chunk would do"
    assert chunked > ROUNDS / 3


def test_the_properties_hold_for_random_tokenizers(tmp_path):
    """But for the filling: with some of these, a longer text has fewer tokens."""
    chunked = 0
    for seed in range(ROUNDS * 2):
        rng = random.Random(seed)
        with contextlib.suppress(compare.ReferenceFailure, tokmap.UnsupportedError):
            ours, reference, texts = compare.random_tokenizer(rng, tmp_path)
            text = "".join(texts)[:400].replace("\u094d", "")
            with compare.asking_reference():
                reference.encode_batch([text, *text])
            chunked += len(check(ours, reference, text, rng.choice([8, 30]), rng.choice([0, 3]), False)) > 1
    assert chunked > ROUNDS


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("One two.\nThree four.\n\nFive. Six\nseven eight nine ten eleven", "One two.\nThree four."),
        ("One two. Three four\nfive. Six seven eight nine ten eleven twelve", "One two. Three four"),
        ("One two three four five. Six seven eight nine ten eleven twelve", "One two three four five."),
        (
            "one two three four five six seven eight nine ten eleven unmistakeably",
            "one two three four five six seven eight nine ten eleven",
        ),
    ],
)
def test_the_best_kind_of_cut_is_taken(text, first):
    assert opened("gpt2").chunk(text, 12)[0].text == first


@pytest.mark.parametrize("format", ["text", "markdown"])
@pytest.mark.parametrize("name", ["gpt2", "bert", "mistral_v1"])
def test_a_sentence_that_fits_is_never_cut(name, format):
    ours, reference = opened(name), support.reference(name)
    words = regex.findall(r"\b[a-z]{3,12}\b", " ".join(support.documents("english", 5)))
    whole = 0
    for seed in range(ROUNDS * 2):
        rng = random.Random(seed)
        sentences = [
            " ".join(rng.choices(words, k=rng.randrange(1, 30))).capitalize() + rng.choice(".?!")
            for _ in range(30)
        ]
        text = "".join(sentence + rng.choice([" ", " ", " ", "\n", "\n\n"]) for sentence in sentences)
        most = rng.choice([16, 24, 32, 64])
        ends = [
            chunk.end for chunk in check(ours, reference, text, most, rng.choice([0, 0, 12]), True, format)
        ]
        end = 0
        for sentence in sentences:
            start = text.index(sentence, end)
            end = start + len(sentence)
            if len(reference.encode(sentence)) <= most:
                assert not [cut for cut in ends if start < cut < end], (seed, sentence)
                whole += 1
    assert whole > ROUNDS * 30


def test_a_short_paragraph_does_not_make_room_by_cutting_a_sentence():
    assert [chunk.text[-4:] for chunk in opened("gpt2").chunk(FERRY, 24)] == ["etup", "fog.", "ice."]


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_wrapped_prose_is_cut_between_sentences(format):
    text = textwrap.fill(" ".join([FERRY.rpartition("\n")[2]] * 6), 60)
    assert {chunk.text[-1] for chunk in opened("gpt2").chunk(text, 40, format=format)} == {"."}


def test_a_log_is_cut_between_lines():
    lines = [
        f"10:{second} The connection to the database failed. It is tried again" for second in range(10, 30)
    ]
    assert {chunk.text[-5:] for chunk in opened("gpt2").chunk("\n".join(lines), 40)} == {"again"}


@pytest.mark.parametrize(
    "sentences",
    [
        ["実験は三回行った．", "結果は良好であった．"],
        ["値は３．１４であった．", "結果は良好であった．"],
        ["「実験は三回行った。」", "「結果は良好であった。」"],
        ["他们做了三次实验。", "“结果都很好。”"],
        ["他们做了三次实验!", "结果都非常好啊?"],
        ["ᱟᱢ ᱫᱚ ᱪᱮᱫ ᱞᱮᱠᱟ᱾ ", "ᱤᱧ ᱫᱚ ᱵᱮᱥ ᱜᱮ᱾"],
        ["„Wir fahren morgen früh los.“ ", "Dann ging er nach Hause zurück."],
        ["We met (at long last) there. ", "It had ca. 20 big rooms in all."],
    ],
)
def test_unicode_says_where_sentences_end(sentences):
    text = "".join(sentences)
    most = len(support.reference("gpt2").encode(text)) - 1
    assert [chunk.text for chunk in opened("gpt2").chunk(text, most)] == [each.strip() for each in sentences]


def blocks_of(text):
    """By another parser: each block's type, depth, start and end without whitespace, and a heading's text."""
    starts = [0, *(found.end() for found in regex.finditer(r"\n|\Z", text))]
    tokens = MarkdownIt().enable("table").parse(text)
    for token, following in itertools.zip_longest(tokens, tokens[1:]):
        if token.type in ("heading_open", "fence", "table_open"):
            start, end = (starts[line] for line in token.map)
            lines = text[start:end]
            yield (
                token,
                end - len(lines.lstrip()),
                start + len(lines.rstrip()),
                following and following.content,
            )


@pytest.mark.parametrize(("most", "overlap"), [(256, 0), (96, 0), (256, 64)])
def test_markdown_keeps_its_structure(most, overlap):
    ours, reference = opened("gpt2"), support.reference("gpt2")
    whole = 0
    for text in (path.read_text() for path in DOCS):
        chunks = check(ours, reference, text, most, overlap, format="markdown")
        blocks = list(blocks_of(text))
        for token, start, end, _ in blocks:
            if token.type == "heading_open":
                # Only what would otherwise be cut, and has no room beside the heading, leaves it behind.
                for chunk, following in itertools.pairwise(chunks):
                    assert chunk.end != end or len(reference.encode(text[start : following.end])) > most
                    assert chunk.end != end or most < 256 or following.text[0] in "`|"
            elif len(reference.encode(text[start:end])) <= most:
                assert not [chunk for chunk in chunks if start < chunk.start < end or start < chunk.end < end]
                whole += 1
        for chunk in chunks:
            path = {}
            for token, start, _, title in blocks:
                if token.type == "heading_open" and start <= chunk.start:
                    path = {tag: each for tag, each in path.items() if tag < token.tag} | {token.tag: title}
            assert chunk.headings == list(path.values())
    assert whole > 20


def test_a_heading_stays_with_its_text():
    chunks = opened("gpt2").chunk(FERRY, 24, format="markdown")
    assert [(chunk.text[:7], chunk.text[-4:], chunk.headings) for chunk in chunks] == [
        ("Intro t", "ort.", []),
        ("# Setup", "fog.", ["Setup"]),
        ("Nobody ", "ice.", ["Setup"]),
    ]


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_headings_are_the_documents_own(start, line_end):
    filler = "Some words to fill the chunk up with."
    text = (
        f"---\ntitle: Not one\n---\nCafé `x`\n===\n\n{filler}\n\n### 1. Deep ###\n\n{filler}\n\n"
        "```sh\n# comment\n```\n\n"
        f"> # Quoted\n> {filler}\n\n---\n## 次\n{filler}\n\n---\n\n{filler}"
    )
    chunks = opened("bert").chunk(start + text.replace("\n", line_end), 18, format="markdown")
    paths = [path for path, _ in itertools.groupby(chunk.headings for chunk in chunks)]
    assert paths == [[], ["Café `x`"], ["Café `x`", "1. Deep"], ["Café `x`", "次"]]


def test_tables_that_would_fill_the_memory_with_empty_cells_are_refused():
    table = "|a" * 500 + "\n" + "|-" * 500 + "\n" + "a\n" * 500 + "\n"
    with pytest.raises(tokmap.InputError, match="more cells than it has characters"):
        opened("gpt2").chunk(table * 100, 64, format="markdown")


def test_an_unknown_format_is_refused():
    with pytest.raises(tokmap.InputError, match="'text' or 'markdown', not 'md'"):
        opened("gpt2").chunk("Hello", 64, format="md")


def test_chunks_overlap_when_asked():
    chunks = opened("gpt2").chunk("one two three four five six seven eight nine ten", 4, 2)
    assert [chunk.text for chunk in chunks][:2] == ["one two three four", "three four five six"]


def test_the_limit_is_the_models_by_default():
    assert max(chunk.count for chunk in opened("bert").chunk("a " * 2000)) == 512


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((2,), "no room for text: the model adds 2"), ((10, 8), "from 0 to 7"), ((10, -1), "from 0 to 7")],
)
def test_a_limit_without_room_is_refused(arguments, message):
    with pytest.raises(tokmap.InputError, match=message):
        opened("bert").chunk("Hello", *arguments)


@pytest.mark.parametrize("text", ["", " \n\t"])
def test_a_blank_text_has_no_chunks(text):
    assert opened("bert").chunk(text, 8) == opened("bert").chunk(text, 8, format="markdown") == []


def test_the_command_reads_corpora(tmp_path):
    (tmp_path / "a.md.gz").write_bytes(gzip.compress(FERRY.encode()))
    (tmp_path / "b.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in ("", FERRY)))
    arguments = ["chunk", support.compiled("gpt2"), *sorted(tmp_path.iterdir()), "--max-tokens=24"]
    printed = CliRunner().invoke(main, [*map(str, arguments), "--format=markdown"])
    chunks = [chunk._asdict() for chunk in opened("gpt2").chunk(FERRY, 24, format="markdown")]
    origins = {"file": str(tmp_path / "a.md.gz")}, {"file": str(tmp_path / "b.jsonl"), "document": 1}
    assert [*map(json.loads, printed.stdout.splitlines())] == [
        chunk | origin for origin in origins for chunk in chunks
    ]
