"""Parquet and Arrow in, and Parquet out: texts against tokenizers, and chats against transformers."""

import json
import random
import subprocess
import sys

import numpy as np
import polars
import pyarrow as pa
import pytest
import tokenizers
from pyarrow import parquet
from transformers import PreTrainedTokenizerFast

import support
from cli.test_commands import printed, run
from corpora.test_reading import JSON, LINES, encoded, expected, small_source
from source_samples import byte_level, write_file
from tokmap.corpora import streams
from tokmap.corpora.files import Files
from tokmap.corpora.recognition import Reading
from tokmap.corpora.writing import parquet_files

TABLE = pa.table({"id": [1, 2, 3], "text": LINES})


def write_arrow(new):
    def save(table, path):
        with new(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=2)

    return save


SAVED = {
    "pyarrow": parquet.write_table,
    "small zstd groups": lambda table, path: parquet.write_table(table, path, 1, compression="zstd"),
    "polars": lambda table, path: polars.from_arrow(table).write_parquet(path),
    "polars arrow": lambda table, path: polars.from_arrow(table).write_ipc(path),
    "categories": lambda table, path: parquet.write_table(
        table.set_column(1, "text", table["text"].dictionary_encode()), path
    ),
    "arrow stream": write_arrow(pa.ipc.new_stream),
    "arrow file": write_arrow(pa.ipc.new_file),
}


def saved(folder, name, columns):
    parquet.write_table(pa.table(columns), folder / name)
    return folder / name


def json_lines(folder, rows):
    return write_file(folder, "a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def table_of(folder, *arguments, model=None):
    run("encode", model or support.compiled("gpt2"), *arguments, "-o", folder / "out.parquet")
    return parquet.read_table(folder / "out.parquet")


def error_of(folder, *arguments, model=None, output="out.parquet", **how):
    before = {*folder.iterdir()}
    result = run(
        "encode", model or support.compiled("gpt2"), *arguments, "-o", folder / output, status=1, **how
    )
    assert {*folder.iterdir()} == before
    return result.stderr


@pytest.mark.parametrize("how", SAVED)
def test_a_table_is_known_by_its_content(tmp_path, how):
    SAVED[how](TABLE, path := tmp_path / "shard")
    assert encoded(tmp_path, path) == printed("encode", support.compiled("gpt2"), path) == expected(LINES)
    assert table_of(tmp_path, path).to_pydict() == TABLE.to_pydict() | {"input_ids": expected(LINES)}


def test_training_reads_parquet_as_it_reads_json_lines(tmp_path):
    for path in saved(tmp_path, "a.parquet", TABLE), write_file(tmp_path, "a.jsonl", JSON):
        run("train", path, "--like", small_source(), "--vocab-size", 280, "-o", f"{path}.json")
    assert (tmp_path / "a.parquet.json").read_bytes() == (tmp_path / "a.jsonl.json").read_bytes()


@pytest.mark.parametrize("workers", [1, 3])
def test_many_row_groups_keep_every_column_and_null(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(parquet_files, "_ROW_GROUP_BYTES", 5000)
    rng = random.Random(0)
    texts = [
        None if rng.random() < 0.1 else text[: rng.randrange(400)] for text in support.documents("code", 300)
    ]
    columns = {f"n{at}": np.arange(300) * 0.5 for at in range(16)} | {
        "body": texts,
        "kind": [rng.choice("ab") for _ in texts],
        "nested": [{"a": [at] * (at % 3), "b": at % 2 == 0} for at in range(300)],
        "when": pa.array(range(300), pa.timestamp("us", "UTC")),
    }
    path = saved(tmp_path, "a.parquet", columns)
    table = table_of(tmp_path, path, "--field", "body", "--workers", workers, "--truncate", 50)
    assert table.drop_columns("input_ids").equals(parquet.read_table(path))
    ids = iter(expected([text for text in texts if text is not None]))
    assert table["input_ids"].to_pylist() == [None if text is None else next(ids)[:50] for text in texts]
    assert parquet.read_metadata(tmp_path / "out.parquet").num_row_groups > 15
    # Another reader, which finds the row by the groups' statistics.
    found = polars.scan_parquet(tmp_path / "out.parquet").filter(polars.col("n0") == 140).collect()
    assert found["input_ids"].to_list() == table["input_ids"][280:281].to_pylist()


def test_shards_may_differ_in_their_columns_and_old_ids_give_way(tmp_path):
    first = saved(tmp_path, "a.parquet", {"input_ids": [[7]], "text": LINES[:1], "n": [None]})
    second = saved(
        tmp_path, "b.parquet", {"n": [1], "text": pa.array(LINES[1:2], pa.large_string()), "m": [2]}
    )
    assert table_of(tmp_path, first, second).to_pydict() == {
        "text": LINES[:2],
        "n": [None, 1],
        "m": [None, 2],
        "input_ids": expected(LINES[:2]),
    }
    third = saved(tmp_path, "c.parquet", {"text": ["a"], "n": ["one"]})
    assert "c.parquet do not go with those before it" in error_of(tmp_path, second, third)
    assert "a.jsonl is not a table" in error_of(tmp_path, second, write_file(tmp_path, "a.jsonl", JSON))


def test_json_lines_keep_their_values_whatever_comes_last(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    first = {"text": "a", "day": "2020-01-01", "n": 1, "hash": 5, "meta": {"x": []}, "odd": 1, "none": {}}
    last = {"text": None, "n": 0.5, "hash": 2**64 - 1, "meta": {"x": [1], "y": True}, "odd": "one", "late": 3}
    table = table_of(tmp_path, json_lines(tmp_path, [first] * 9 + [last]))
    assert table.schema.field("odd").type == pa.json_()
    assert table.take([0, 9]).to_pylist() == [
        first | {"meta": {"x": [], "y": None}, "odd": "1", "none": "{}", "late": None, "input_ids": [64]},
        last | {"day": None, "odd": '"one"', "none": None, "input_ids": None},
    ]


def test_plain_text_becomes_a_column(tmp_path):
    table = table_of(tmp_path, write_file(tmp_path, "a.txt", "\r\n".join(LINES)))
    assert table.to_pydict() == {"text": LINES, "input_ids": expected(LINES)}


def test_a_bad_row_is_named_or_skipped(tmp_path):
    texts = pa.array([b"a"] * 40 + [None, b"\xff", b"b"]).view(pa.string())
    path = saved(tmp_path, "a.parquet", {"text": texts, "id": range(43)})
    assert f"row 41 of {path} has no string in its field" in error_of(tmp_path, path, output="ids.npy")
    assert f"row 42 of {path} is not UTF-8" in error_of(tmp_path, path)
    assert encoded(tmp_path, path, "--skip-bad-lines") == expected(["a"] * 40 + ["b"])
    assert table_of(tmp_path, path, "--skip-bad-lines")[-2:].to_pylist() == [
        {"text": None, "id": 40, "input_ids": None},
        {"text": "b", "id": 42, "input_ids": [65]},
    ]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"text": 1}, "has no string in its field 'text'"),
        ({"body": "a"}, "has no field 'text'"),
        ({"text": "a", "title": "\ud800"}, "cannot be kept in Parquet"),
    ],
)
def test_a_bad_record_is_named_or_skipped(tmp_path, row, reason):
    path = json_lines(tmp_path, [{"text": "a"}, row, {"text": "b"}])
    assert f"line 2 of {path} {reason}" in error_of(tmp_path, path)
    assert table_of(tmp_path, path, "--skip-bad-lines").to_pydict() == {
        "text": [*"ab"],
        "input_ids": [[64], [65]],
    }


def test_a_table_that_cannot_be_read_says_why(tmp_path):
    path = saved(tmp_path, "a.parquet", TABLE)
    data = path.read_bytes()
    assert "name one of 'id', 'text' with --field" in error_of(tmp_path, path, "--field", "body")
    assert "holds int64, and neither texts nor chats" in error_of(tmp_path, path, "--field", "id")
    assert "cannot be read from a pipe" in error_of(tmp_path, given=data)
    assert "has no documents" in error_of(tmp_path, saved(tmp_path, "empty.parquet", TABLE[:0]))
    assert "b is damaged or cut short" in error_of(tmp_path, write_file(tmp_path, "b", data[:-9]))


def test_without_pyarrow_the_error_names_the_extra(tmp_path):
    code = "import sys; sys.modules['pyarrow'] = None; from tokmap.cli import main; main()"
    command = [sys.executable, "-c", code, "encode", support.compiled("gpt2"), saved(tmp_path, "a", TABLE)]
    assert "pip install 'tokmap[arrow]'" in subprocess.run(command, capture_output=True, text=True).stderr


# It shows every key that it is given, so a null that a table made up would change the ids.
TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}\n{% endif %}{% for m in messages %}{{ m.role }}:"
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}{{ call.function.arguments | tojson }}{% endfor %}"
    "<|endoftext|>{% endgeneration %}{% else %}{{ m.content }}<|endoftext|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def tool_chat(name):
    parameters = {"type": "object", "properties": {name: {"type": "string"}}}
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": {name: "Paris"}}}
    return {
        "messages": [
            {"role": "user", "content": "Weather?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "Rain", "tool_call_id": "1"},
            {"role": "assistant", "content": "It rains."},
        ],
        "tools": [
            {"type": "function", "function": {"name": name, "description": "d", "parameters": parameters}}
        ],
    }


CHATS = [
    {
        "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Héllo"}],
        "tools": None,
    },
    tool_chat("city"),
    tool_chat("place"),
]
AS_STRINGS = [{name: json.dumps(value) for name, value in row.items()} for row in CHATS]
CHAT_FILES = {
    "JSON Lines": lambda folder: json_lines(folder, CHATS),
    "structs": lambda folder: saved(folder, "a.parquet", pa.Table.from_pylist(CHATS)),
    "strings of JSON": lambda folder: saved(folder, "a.parquet", pa.Table.from_pylist(AS_STRINGS)),
}


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    """A folder, and what transformers makes of the chats with it."""
    backend = tokenizers.Tokenizer.from_str(json.dumps(byte_level()))
    reference = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|endoftext|>", chat_template=TEMPLATE
    )
    reference.save_pretrained(folder := tmp_path_factory.mktemp("model"))
    results = [
        reference.apply_chat_template(row["messages"], tools=row["tools"], return_assistant_tokens_mask=True)
        for row in CHATS
    ]
    return folder, [each["input_ids"] for each in results], [each["assistant_masks"] for each in results]


@pytest.mark.parametrize("kind", CHAT_FILES)
def test_chats_are_rendered_with_their_tools_and_masked(tmp_path, chat_model, kind):
    (model, ids, masks), arguments = chat_model, (CHAT_FILES[kind](tmp_path), "--field", "messages")
    table = table_of(tmp_path, *arguments, model=model)
    assert table.schema.names == ["messages", "tools", "input_ids", "assistant_mask"]
    assert (table["input_ids"].to_pylist(), table["assistant_mask"].to_pylist()) == (ids, masks)
    assert printed("encode", model, *arguments) == ids
    table = table_of(tmp_path, *arguments, "--truncate", 19, "--end-token", "a", model=model)
    assert table["assistant_mask"].to_pylist() == [[*mask[:19], 0] for mask in masks]
    assert [len(each) for each in table["input_ids"]] == [len(mask[:19]) + 1 for mask in masks]


@pytest.mark.parametrize("kind", ["line", "row"])
def test_a_bad_chat_is_named_or_skipped(tmp_path, chat_model, kind):
    model, ids, _ = chat_model
    rows = [CHATS[0], {"messages": None}, {"messages": [{"from": "human", "value": "Hi"}]}, CHATS[1]]
    path = json_lines(tmp_path, rows) if kind == "line" else saved(tmp_path, "a", pa.Table.from_pylist(rows))
    error = error_of(tmp_path, path, "--field", "messages", model=model)
    assert f"{kind} 3 of {path} has a chat that cannot be rendered" in error
    table = table_of(tmp_path, path, "--field", "messages", "--skip-bad-lines", model=model)
    assert table["input_ids"].to_pylist() == [ids[0], None, ids[1]]


def test_memory_does_not_follow_a_row_group(tmp_path):
    """The file is one row group of 160 MB, which pyarrow would read at once."""
    texts = pa.chunked_array([pa.array([f"{at} " + "a" * 4000 for at in range(1000)])] * 40)
    options = {"compression": "none", "use_dictionary": False, "write_batch_size": 100}
    parquet.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", **options)
    before, peak = pa.total_allocated_bytes(), 0
    for _ in Files([str(tmp_path / "a.parquet")], Reading()).map(len, 2):
        peak = max(peak, pa.total_allocated_bytes() - before)
    assert peak < 40e6
