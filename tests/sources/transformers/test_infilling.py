"""CodeLlama's <FILL_ME>, against its class in transformers."""

import pyarrow
import pytest
from transformers import AutoTokenizer

import support
import tokmap
from source_samples import opened, write

TEXTS = [
    "def f(x):\n    <FILL_ME>\n    return x",
    " a <FILL_ME> b</s>c",
    "<FILL_ME>b",
    "a<FILL_ME>",
    "no marker",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    settings = {"tokenizer_class": "CodeLlamaTokenizer", "chat_template": "<s>[{{ messages[0].content }}]"}
    files = {
        "tokenizer.json": support.tokenizer_json("mistral_v1").read_bytes(),
        "tokenizer_config.json": settings,
    }
    return write(tmp_path_factory.mktemp("code_llama"), files)


@pytest.fixture(scope="module")
def model(folder):
    return opened(folder)._model


@pytest.fixture(scope="module")
def fresh_reference(folder):
    """Filling in leaves the class with a normalizer that it did not have before."""
    reference = AutoTokenizer.from_pretrained(folder)

    def fresh():
        reference.backend_tokenizer.normalizer = None
        return reference

    return fresh


@pytest.mark.parametrize("adds", [True, False])
def test_the_engine_fills_in_and_the_file_does_not(adds, model, fresh_reference):
    engine = tokmap.Tokenizer(model, "engine")
    expected = [fresh_reference().encode(text, add_special_tokens=adds) for text in TEXTS]
    assert [ids.tolist() for ids in engine.encode_batch(TEXTS, adds)] == expected
    assert engine.encode_arrow(pyarrow.array(TEXTS), add_special_tokens=adds).to_pylist() == expected
    for text, ids in zip(TEXTS, expected, strict=True):
        assert engine.encode(text, adds).tolist() == engine.encode_full(text, adds).ids.tolist() == ids
        assert engine.count(text, adds) == len(engine.encode_full(text, adds).offsets) == len(ids)
        assert model.engine_pipeline.encode(text.encode(), adds).tolist() == ids
        assert (
            model.encode(text, adds).tolist()
            == support.reference("mistral_v1").encode(text, None, False, adds).ids
        )


def test_a_chat_fills_in_too(model, fresh_reference):
    chat = [{"role": "user", "content": TEXTS[0]}]
    assert (
        tokmap.Tokenizer(model).encode_chat(chat).tolist()
        == fresh_reference().apply_chat_template(chat)["input_ids"]
    )


def test_a_text_to_fill_in_is_not_chunked(model):
    with pytest.raises(tokmap.UnsupportedError, match="<FILL_ME>"):
        tokmap.Tokenizer(model, "engine").chunk(TEXTS[0], 50)
    assert [chunk.text for chunk in tokmap.Tokenizer(model).chunk(TEXTS[0], 50)] == TEXTS[:1]


def test_what_the_engine_fails_on_or_cuts_otherwise_is_refused(model, fresh_reference):
    engine = tokmap.Tokenizer(model, "engine")
    with pytest.raises(ValueError, match="unpack"):
        fresh_reference().encode("a<FILL_ME>b<FILL_ME>")
    with pytest.raises(tokmap.InputError, match="only once"):
        engine.encode("a<FILL_ME>b<FILL_ME>")
    with pytest.raises(tokmap.UnsupportedError, match="cannot be cut"):
        engine.encode(TEXTS[0], truncate=8)
    assert engine.encode(TEXTS[0], truncate=99).tolist() == fresh_reference().encode(TEXTS[0])


def test_a_model_whose_config_has_no_marker_takes_it_for_text(tmp_path):
    unset = dict.fromkeys(f"{role}_token" for role in ("fill", "prefix", "suffix", "middle", "eot"))
    settings = {"tokenizer_class": "CodeLlamaTokenizer"} | unset
    pipeline = support.tokenizer_json("mistral_v1").read_bytes()
    write(tmp_path, {"tokenizer.json": pipeline, "tokenizer_config.json": settings})
    text = "a<FILL_ME>b ▁<PRE>"
    expected = AutoTokenizer.from_pretrained(tmp_path).encode(text)
    assert opened(tmp_path)._model.engine_pipeline.encode(text).tolist() == expected
