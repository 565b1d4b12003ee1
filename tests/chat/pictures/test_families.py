"""What the recorded suites do not show: configs that cannot be followed, and the limit on a chat's tokens."""

from types import SimpleNamespace

import pytest

from chat.pictures.test_files import png
from chat.suites.pictures import data_url
from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import PictureSource
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import ModelInfo

LARGE = PictureSource(data_url(png(4000, 4000)), None, "part")


def model(model_type, settings, token_id=7):
    info = ModelInfo(model_type=model_type, processor={"image_processor": settings})
    return SimpleNamespace(info=info, token_to_id=lambda _: token_id)


@pytest.mark.parametrize(
    ("model_type", "settings", "message"),
    [
        ("qwen2_5_vl", None, "preprocessor_config.json"),
        ("qwen2_5_vl", {"do_resize": False}, "do_resize"),
        ("qwen3_vl", {"patch_size": "16"}, "patch_size"),
        ("qwen3_vl", {"size": {"height": 224}}, "shortest_edge"),
        ("gemma3", {"do_pan_and_scan": True}, "do_pan_and_scan"),
        ("gemma4", {"do_resize": True}, "default_output_length"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused_by_name(model_type, settings, message):
    with pytest.raises(UnsupportedError, match=message):
        Pictures(model(model_type, settings), [LARGE])


def test_a_tokenizer_without_the_placeholder_is_refused():
    with pytest.raises(UnsupportedError, match="image_pad"):
        Pictures(model("qwen3_vl", {"patch_size": 16}, None), [LARGE])


def test_small_files_cannot_ask_for_any_number_of_tokens():
    with pytest.raises(InputError, match="the limit is 2097152"):
        Pictures(model("qwen3_vl", {"patch_size": 16, "max_pixels": 1 << 24}), [LARGE] * 200)
