"""A SentencePiece model with no config gives the ids of sentencepiece itself."""

import random
import unicodedata

import pytest
import sentencepiece

from source_samples import PROSE, TEXTS, opened, trained_spm, write_file

PARTS = [
    *(
        "a",
        "e",
        "the",
        " ",
        "  ",
        "\r\n",
        "\t",
        "\u0301",
        "\u0302",
        "\u0300",
        "\u0323",
        "ﬁ",
        "Å",
        "½",
        "\u200d",
    ),
    *("\u1112", "\u1161", "\u11ab", "한", "か", "\u3099", "ｶ", "ﾞ", "ハ", "\u309a", "▁", "\u00a0"),
    *("<s>", "</s>", "<unk>", "<0x41>", "［", "＜s＞", "制御", "<ctl>", "ＵＳ", "Ｕ"),
]
RESERVED = {"control_symbols": "<ctl>,制御", "user_defined_symbols": "ＵＳ,th"}


def texts():
    rng = random.Random(0)
    decomposed = unicodedata.normalize("NFD", "Tiếng Việt 한국어 がぎぐ パピプ naïve")
    # Rounding decides where the odd piece of a run goes, and sums are rebased in a long text.
    runs = [char * count for char in "a-=." for count in range(1, 40)]
    runs += [" ".join(runs), " ".join(PROSE * 8 + runs)]
    return [
        *runs,
        *TEXTS[-8:-1],
        decomposed,
        *PROSE[:20],
        *("".join(rng.choices(PARTS, k=6)) for _ in range(500)),
    ]


def assert_as_library(model, folder):
    reference = sentencepiece.SentencePieceProcessor(model_proto=model)
    tokenizer = opened(write_file(folder, "own.model", model))
    for text in texts():
        assert tokenizer.encode(text, parse_special_tokens=False).tolist() == reference.encode(text), ascii(
            text[:99]
        )
    return tokenizer


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_marks_hangul_kana_and_reserved_pieces(kind, tmp_path):
    tokenizer = assert_as_library(trained_spm(kind, byte_fallback=kind == "bpe", **RESERVED), tmp_path)
    assert tokenizer.token_to_id("<ctl>") in tokenizer.encode("a<ctl>").tolist()


def test_a_published_model(data, tmp_path):
    assert_as_library((data / "original" / "deberta_v3.spm.model").read_bytes(), tmp_path)
