"""What the recorded suites do not show: configs that cannot be followed, and the limits on one chat."""

from types import SimpleNamespace

import pytest

from chat.pictures.test_files import png
from chat.suites.pictures import FILES, data_url
from tokmap.chat.pictures import MOST_DECODED_PIXELS, Pictures
from tokmap.chat.pictures.families import BY_MODEL_TYPE, IN_MISTRAL_FORMAT
from tokmap.chat.renderer import PictureSource
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import ModelInfo

LARGE = data_url(png(4000, 4000))


def pictures(model_type, settings, overrides=None, token_id=7, count=1, url=LARGE):
    info = ModelInfo(model_type=model_type, processor={"image_processor": settings})
    source = PictureSource(
        url, None, "part", BY_MODEL_TYPE.get(model_type, IN_MISTRAL_FORMAT), overrides or {}
    )
    return Pictures(SimpleNamespace(info=info, token_to_id=lambda _: token_id), [source] * count)


@pytest.mark.parametrize(
    ("model_type", "settings", "message"),
    [
        ("qwen2_5_vl", None, "preprocessor_config.json"),
        ("qwen2_5_vl", {"do_resize": False}, "do_resize"),
        ("qwen3_vl", {"patch_size": "16"}, "patch_size"),
        ("qwen3_vl", {"size": {"height": 224}}, "shortest_edge"),
        ("gemma3", {"do_pan_and_scan": True}, "do_pan_and_scan"),
        ("gemma4", {"do_resize": True}, "default_output_length"),
        ("glm4v", {"size": {"longest_edge": 9}}, "shortest_edge"),
        ("kimi_k25", {"patch_size": 14}, "patch_size"),
        ("llama4", {"max_patches": 10**6}, "max_patches"),
        ("minimax_m3_vl", {"detail": ["low"]}, "detail"),
        ("deepseek_v41", None, "vision_config"),
        (None, None, "tokenizer file that has their sizes"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused_by_name(model_type, settings, message):
    with pytest.raises(UnsupportedError, match=message):
        pictures(model_type, settings)


@pytest.mark.parametrize(
    ("model_type", "overrides", "message"),
    [
        ("qwen3_vl", {"merge_size": 1}, "merge_size replaced; .* only min_pixels, max_pixels, size"),
        ("qwen3_vl", {"size": {"longest_edge": 9}}, "shortest_edge"),
        ("gemma3", {"do_pan_and_scan": True}, "do_pan_and_scan"),
        ("kimi_k25", {"max_pixels": 9}, "follows none"),
    ],
)
def test_a_replaced_setting_that_cannot_be_followed_is_refused_by_name(model_type, overrides, message):
    with pytest.raises(UnsupportedError, match=message):
        pictures(model_type, {"patch_size": 16}, overrides)


@pytest.mark.parametrize(
    ("overrides", "counts"),
    [
        (
            {},
            "1947 1334 1947 1950 414 1989 1369 784 24 20 24 24 16 20 20 20 16 100 57 - 143 - - 122 840",
        ),
        (
            {"min_image_tokens": 100, "max_image_tokens": 120},
            "120 117 120 112 108 108 100 100 104 108 104 108 100 117 110 110 100 100 8 - 115 - - 120",
        ),
    ],
)
def test_glm5_has_the_counts_of_vllms_rust_server(overrides, counts):
    """`vllm-rs render` 0.36 gave these for the first pictures. vLLM's Python server takes none for GLM-5."""
    turned = 0
    for file, count in zip(FILES.values(), counts.split(), strict=False):
        try:
            ours = str(
                pictures("glm5_next", {"max_image_tokens": 2000}, overrides, url=data_url(file)).tokens
            )
        except InputError:
            ours = "-"
        except UnsupportedError:
            turned += 1
            continue
        assert ours == count
    assert turned < 6


def test_a_tokenizer_without_the_placeholder_is_refused():
    with pytest.raises(UnsupportedError, match="image_pad"):
        pictures("qwen3_vl", {"patch_size": 16}, token_id=None)


def test_small_files_cannot_ask_for_any_number_of_tokens():
    with pytest.raises(InputError, match="the limit is 2097152"):
        pictures("qwen3_vl", {"patch_size": 16, "max_pixels": 1 << 24}, count=200)


def test_one_chat_cannot_have_any_number_of_pixels_decoded():
    found = pictures("qwen3_vl", {"patch_size": 16})
    found.before_decoding(MOST_DECODED_PIXELS)
    with pytest.raises(UnsupportedError, match="decodes at most"):
        found.before_decoding(1)
