"""/tokenize with `inputs`."""

import pytest

import support


def expected_tokens(reference, text, add_special_tokens):
    encoding = reference.encode(text, add_special_tokens=add_special_tokens)
    columns = zip(encoding.ids, encoding.tokens, encoding.special_tokens_mask, encoding.offsets, strict=True)
    return [
        {
            "id": token_id,
            "text": token if special else text[start:stop],
            "special": bool(special),
            "start": None if special else len(text[:start].encode()),
            "stop": None if special else len(text[:stop].encode()),
        }
        for token_id, token, special, (start, stop) in columns
    ]


@pytest.mark.parametrize("model", ["bert", "llama3"])
@pytest.mark.parametrize("add_special_tokens", [True, False])
def test_tokens_have_byte_offsets(several, model, add_special_tokens):
    texts = ["Café au lait", "日本語 👩‍🔬 [SEP] <|eot_id|>", " ", "a\0b"]
    reference = support.reference(model)
    reply = several.ask("/tokenize", model=model, inputs=texts, add_special_tokens=add_special_tokens)
    assert reply == [expected_tokens(reference, text, add_special_tokens) for text in texts]


def test_one_string_gets_a_batch_of_one(several):
    [tokens] = several.ask("/tokenize", model="bert", inputs="Né à")
    assert [(token["text"], token["start"], token["stop"]) for token in tokens] == [
        ("[CLS]", None, None),
        ("Né", 0, 3),
        ("à", 4, 6),
        ("[SEP]", None, None),
    ]


@pytest.mark.parametrize(
    ("fields", "status", "kind"),
    [
        ({"inputs": ""}, 400, "Empty"),
        ({"inputs": []}, 400, "Empty"),
        ({"inputs": ["a", ""]}, 400, "Empty"),
        ({"inputs": 1}, 422, "Validation"),
        ({"inputs": "a", "prompt_name": "query"}, 422, "Validation"),
        ({"inputs": "a" * (250 * 512 + 1)}, 422, "Validation"),
        ({"inputs": ["a"] * 100_000}, 422, "Validation"),
        ({"inputs": ["a" * 1000] * 2001}, 413, "Validation"),
    ],
    ids=range(8),
)
def test_errors(several, fields, status, kind):
    response = several.post("/tokenize", json={"model": "bert", **fields})
    assert (response.status_code, response.json()["error_type"]) == (status, kind)
    assert isinstance(response.json()["error"], str)
