"""Files that each release wrote, from the folders beside them, still open whole.

3cb5d42 wrote v1-bpe, v1-unigram, v1-wordpiece and, from the folder v1-sides, v1-prefixed.
004ba04 wrote v1-chat, with --max-length 55, and v1-sides, which is kept without its tables.
"""

import json
from pathlib import Path

import pytest
import tokenizers
from transformers import AutoTokenizer

import tokmap
from tokmap import loading
from tokmap.format import container

RELEASED = Path(__file__).parents[1] / "released"
TEXTS = ["", "Hello, wörld! It's 1234 <s>中文</s>\n\n  the end", "ﬁne  café\tthere"]
CHAT = [{"role": "user", "content": "Hi"}]

pytestmark = pytest.mark.filterwarnings("ignore:.*rebuilt")


@pytest.mark.parametrize("name", ["v1-bpe", "v1-unigram", "v1-wordpiece", "v1-chat"])
def test_a_released_file_opens_whole(name):
    tokenizer = tokmap.Tokenizer.open(RELEASED / f"{name}.tok")
    reference = tokenizers.Tokenizer.from_file(str(RELEASED / name / "tokenizer.json"))
    config = json.loads((RELEASED / name / "tokenizer_config.json").read_bytes())
    for text in TEXTS:
        ours, expected = tokenizer.encode_full(text, pair=text), reference.encode(text, text)
        assert (ours.ids.tolist(), ours.tokens) == (expected.ids, expected.tokens)
        assert [*map(tuple, ours.offsets.tolist())] == expected.offsets
        assert tokenizer.decode(expected.ids) == reference.decode(expected.ids)
    assert tokenizer.max_length == (55 if name == "v1-chat" else config["model_max_length"])
    assert tokenizer.role_to_id["eos"] == reference.token_to_id(config["eos_token"])
    engine = AutoTokenizer.from_pretrained(RELEASED / name)
    assert tokenizer.render_chat(CHAT) == engine.apply_chat_template(CHAT, tokenize=False)
    assert tokenizer.encode_chat(CHAT).tolist() == engine.apply_chat_template(CHAT)["input_ids"]


@pytest.mark.parametrize(
    ("name", "folder"), [("v1-prefixed", "v1-sides"), ("v1-sides", "v1-sides"), ("v1-chat", "v1-chat")]
)
def test_a_released_file_has_both_pipelines(name, folder):
    model = loading.open_compiled(RELEASED / f"{name}.tok")
    file = tokenizers.Tokenizer.from_file(str(RELEASED / folder / "tokenizer.json"))
    engine = AutoTokenizer.from_pretrained(RELEASED / folder)
    assert any(file.encode(text).ids != engine.encode(text) for text in TEXTS)
    for text in TEXTS:
        assert model.encode(text).tolist() == file.encode(text).ids
        assert model.engine_pipeline.encode(text).tolist() == engine.encode(text)


def test_the_second_release_keeps_what_its_configs_said():
    info = loading.open_compiled(RELEASED / "v1-chat.tok").info
    assert (info.architectures, info.generation) == (["GPT2LMHeadModel"], {"top_k": 5})


@pytest.mark.parametrize("setting", ["mistral_format", "fix_mistral_regex"])
def test_what_the_first_release_did_not_keep_is_refused_by_name(setting, tmp_path):
    file = container.TokFile(str(RELEASED / "v1-unigram.tok"))
    sections = {name: file.section(name) for name in container.SPEC_SECTIONS}
    settings = json.loads(sections["settings"])
    settings["info"]["tokenizer_config"][setting] = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(container, "LAYOUT_VERSION", file.layout_version)
        image, _ = container.pack(sections | {"settings": json.dumps(settings).encode()}, {})
    (tmp_path / "old.tok").write_bytes(image)
    tokenizer = tokmap.Tokenizer.open(tmp_path / "old.tok")
    assert len(tokenizer.encode("a"))
    with pytest.raises(tokmap.UnsupportedError, match="compile it again from the model's folder"):
        tokenizer.encode_chat(CHAT)
