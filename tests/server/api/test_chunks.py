"""/chunk and /chunk/batch."""

import pytest

import support
import tokmap
from serving import text

MARKDOWN = "# Title\n\nSome words.\n\n## Part\n\n" + text(600)


@pytest.mark.parametrize("size", [0, 3000, 400_000])
def test_chunk(server, size):
    source, reference = text(size), support.reference("bert")
    chunks = server.ask("/chunk", model="bert", text=source, max_tokens=90, overlap=9, **{"return": ["ids"]})
    in_python = tokmap.Tokenizer.open(support.compiled("bert")).chunk(source, 90, 9)
    encoded = reference.encode_batch([chunk.text for chunk in in_python])
    assert chunks == {
        "chunks": [
            chunk._asdict() | {"ids": each.ids} for chunk, each in zip(in_python, encoded, strict=True)
        ]
    }


def test_a_batch_has_each_texts_chunks(server):
    texts, options = [MARKDOWN, "", "Short."], {"model": "bert", "max_tokens": 40, "format": "markdown"}
    results = server.ask("/chunk/batch", texts=texts, **options)["results"]
    assert results == [server.ask("/chunk", text=each, **options) for each in texts]
    assert [results[0]["chunks"][at]["headings"] for at in (0, -1)] == [["Title"], ["Title", "Part"]]


@pytest.mark.parametrize(
    ("path", "fields", "status", "message"),
    [
        ("/chunk", {"text": "a", "max_tokens": 2}, 400, "leaves no room"),
        ("/chunk", {"text": "a", "max_tokens": 9, "overlap": 7}, 400, "overlap must be"),
        ("/chunk", {"text": "a", "format": "html"}, 400, "format"),
        ("/chunk/batch", {"texts": ["a", "한"], "max_tokens": 3}, 400, "texts[1]: "),
        ("/chunk", {"text": "word " * 60_000, "max_tokens": 512, "overlap": 509}, 413, "lower `overlap`"),
        ("/chunk/batch", {"texts": ["word " * 6000] * 10, "overlap": 509}, 413, "lower `overlap`"),
        (
            "/chunk",
            {"text": f"# {'Long ' * 100}\n" + "a " * 200_000, "max_tokens": 4, "format": "markdown"},
            413,
            "longer than the text",
        ),
    ],
    ids=range(7),
)
def test_refusals(server, path, fields, status, message):
    reply = server.post(path, json={"model": "bert", **fields})
    assert (reply.status_code, message in reply.json()["error"]["message"]) == (status, True), reply.text
