"""Chats with pictures, in all three APIs. The vocabularies are real ones cut short, to compile quickly."""

import base64
import functools
import json
import random
import re
import zipfile
from pathlib import Path

import support
from chat import generate, samples
from chat.agent_requests import MESSAGES, RESPONSES
from chat.recording import CHAT, MODEL, Suite
from chat.suites import deepseek, mistral


def _unpacked(name):
    with zipfile.ZipFile(Path(__file__).parents[1] / "recorded" / name) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


FILES, ODD_FILES = _unpacked("pictures.zip"), _unpacked("pictures_odd.zip")

_QWEN_TOKENS = "endoftext im_start im_end vision_start vision_end image_pad video_pad"
_QWEN_TEMPLATE = """\
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}
{{- '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}
{%- endfor %}{% endif %}<|im_end|>
{% endfor %}<|im_start|>assistant
"""
_GEMMA3_TEMPLATE = """\
{{ bos_token }}{% for message in messages %}<start_of_turn>{{ message.role }}
{% if message.content is string %}{{ message.content | trim }}{% else %}{% for part in message.content %}
{{- '<start_of_image>' if part.type == 'image' else part.text | trim }}
{%- endfor %}{% endif %}<end_of_turn>
{% endfor %}<start_of_turn>model
"""
_QWEN3_PROCESSOR = {"size": {"shortest_edge": 65536, "longest_edge": 16777216}, "patch_size": 16}


def _write(folder, name, value):
    (folder / name).write_text(json.dumps(value))


@functools.cache
def _short(name):
    """The first 3,000 tokens that are not added ones, and the characters of ASCII."""
    tokenizer = json.loads(support.tokenizer_json(name).read_bytes())
    model, added = tokenizer["model"], {token["content"] for token in tokenizer["added_tokens"]}
    kept = (t for t, at in model["vocab"].items() if at < 3000 or (len(t) == 1 and (t.isascii() or t == "▁")))
    vocab = {token: at for at, token in enumerate(token for token in kept if token not in added)}
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    merges = [
        [left, right] for left, right in pairs if left in vocab and {right, left + right} <= vocab.keys()
    ]
    return tokenizer | {"model": model | {"vocab": vocab, "merges": merges}, "post_processor": None}


def write_tokenizer(folder, name, tokens):
    """Gives the added tokens' ids."""
    tokenizer = _short(name)
    ids = {token: at for at, token in enumerate(tokens, len(tokenizer["model"]["vocab"]))}
    added = [tokenizer["added_tokens"][0] | {"id": at, "content": token} for token, at in ids.items()]
    model = tokenizer["model"] | {"vocab": tokenizer["model"]["vocab"] | ids}
    _write(folder, "tokenizer.json", tokenizer | {"added_tokens": added, "model": model})
    return ids


def _qwen(folder, architecture, model_type, processor, template=_QWEN_TEMPLATE):
    ids = write_tokenizer(folder, "qwen", [f"<|{name}|>" for name in _QWEN_TOKENS.split()])
    config = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "chat_template": template}
    _write(folder, "tokenizer_config.json", config)
    kinds = {"image_processor_type": "Qwen2VLImageProcessor", "merge_size": 2, "temporal_patch_size": 2}
    _write(folder, "preprocessor_config.json", kinds | processor)
    marks = {
        "image": "image_pad",
        "video": "video_pad",
        "vision_start": "vision_start",
        "vision_end": "vision_end",
    }
    generate.write_config(
        folder,
        architecture,
        model_type,
        text_config={"max_position_embeddings": 32768},
        vision_config={"patch_size": processor["patch_size"]},
        **{f"{role}_token_id": ids[f"<|{name}|>"] for role, name in marks.items()},
    )


def qwen2_5_vl(folder):
    processor = {"min_pixels": 3136, "max_pixels": 12845056, "patch_size": 14}
    _qwen(folder, "Qwen2_5_VLForConditionalGeneration", "qwen2_5_vl", processor)
    # As in the published folder, the processor has a template of its own.
    _write(folder, "chat_template.json", {"chat_template": "<|im_start|>system<|im_end|>" + _QWEN_TEMPLATE})


def qwen3_vl(folder):
    _qwen(folder, "Qwen3VLForConditionalGeneration", "qwen3_vl", _QWEN3_PROCESSOR)


def qwen3_5(folder):
    template = _published("Qwen3.5-4B")
    processor = _QWEN3_PROCESSOR | {"max_pixels": 1_000_000}
    _qwen(folder, "Qwen3_5ForConditionalGeneration", "qwen3_5", processor, template)


def _gemma(folder, roles, others, template):
    roles = {"bos": "<bos>", "eos": "<eos>", "pad": "<pad>", "unk": "<unk>", "mask": "<mask>"} | roles
    config = {f"{role}_token": token for role, token in roles.items()}
    _write(folder, "tokenizer_config.json", config | {"tokenizer_class": "GemmaTokenizer"})
    (folder / "chat_template.jinja").write_text(template, "utf-8")
    ids = write_tokenizer(folder, "gemma4", [*roles.values(), *others])
    return {role: ids[token] for role, token in roles.items()}


def gemma3(folder):
    roles = {"boi": "<start_of_image>", "eoi": "<end_of_image>", "image": "<image_soft_token>"}
    ids = _gemma(folder, roles, ["<start_of_turn>", "<end_of_turn>"], _GEMMA3_TEMPLATE)
    processor = {"image_processor_type": "Gemma3ImageProcessor", "do_pan_and_scan": None}
    _write(folder, "preprocessor_config.json", processor | {"size": {"height": 896, "width": 896}})
    _write(folder, "processor_config.json", {"image_seq_length": 256, "processor_class": "Gemma3Processor"})
    generate.write_config(
        folder,
        "Gemma3ForConditionalGeneration",
        "gemma3",
        text_config={"max_position_embeddings": 32768},
        vision_config={"image_size": 896, "patch_size": 14},
        **{f"{role}_token_index": ids[role] for role in roles},
    )


def gemma4(folder):
    roles = {"boi": "<|image>", "eoi": "<image|>", "image": "<|image|>", "video": "<|video|>"}
    roles |= {"boa": "<|audio>", "eoa": "<audio|>", "audio": "<|audio|>"}
    ids = _gemma(folder, roles, ["<|turn>", "<turn|>"], samples.template(samples.GEMMA))
    processor = {
        "processor_class": "Gemma4Processor",
        "image_processor": {"image_processor_type": "Gemma4ImageProcessor", "max_soft_tokens": 280},
        "video_processor": {"video_processor_type": "Gemma4VideoProcessor"},
        "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
    }
    _write(folder, "processor_config.json", processor)
    generate.write_config(
        folder,
        "Gemma4ForConditionalGeneration",
        "gemma4",
        text_config={"max_position_embeddings": 32768},
        vision_config={"default_output_length": 280, "patch_size": 16, "pooling_kernel_size": 3},
        **{f"{role}_token_id": ids[role] for role in roles},
    )


def _other(folder, tokens, template, processor, architecture, model_type, **config):
    """A folder with Qwen's vocabulary. `config` has tokens where its file is to have their ids."""
    ids = write_tokenizer(folder, "qwen", ["<|im_start|>", "<|im_end|>", *tokens])
    roles = {"eos_token": "<|im_end|>", "bos_token": "<|im_start|>", "pad_token": "<|im_end|>"}
    _write(folder, "tokenizer_config.json", roles | {"tokenizer_class": "PreTrainedTokenizerFast"})
    (folder / "chat_template.jinja").write_text(template, "utf-8")
    _write(folder, "preprocessor_config.json", processor)
    config = {
        name: ids[value] if name.endswith(("_id", "_index")) else value for name, value in config.items()
    }
    generate.write_config(
        folder, architecture, model_type, text_config={"max_position_embeddings": 32768}, **config
    )


def _template(picture):
    return _QWEN_TEMPLATE.replace("<|vision_start|><|image_pad|><|vision_end|>", picture)


def _published(name):
    return (support.data_folder() / "llama.cpp" / "templates" / f"{name}.jinja").read_text("utf-8")


def _glm(folder, name, architecture, model_type, processor):
    marks = {"image": "image", "video": "video"}
    marks |= {
        f"{kind}_{edge}": f"{word}_of_{kind}"
        for kind in ("image", "video")
        for edge, word in (("start", "begin"), ("end", "end"))
    }
    marks = {f"{role}_token_id": f"<|{token}|>" for role, token in marks.items()}
    kinds = {"image_processor_type": f"{name}ImageProcessor", "processor_class": f"{name}Processor"}
    template = _template("<|begin_of_image|><|image|><|end_of_image|>")
    _other(
        folder,
        marks.values(),
        template,
        kinds | processor,
        architecture,
        model_type,
        vision_config={},
        **marks,
    )
    video = {"video_processor_type": f"{name}VideoProcessor"}
    _write(folder, "video_preprocessor_config.json", video | processor)


def glm4v(folder):
    size = {"size": {"shortest_edge": 12544, "longest_edge": 9633792}}
    _glm(folder, "Glm4v", "Glm4vForConditionalGeneration", "glm4v", size)


def glm4_6v(folder):
    size = {"size": {"shortest_edge": 100_000, "longest_edge": 1_500_000}}
    _glm(folder, "Glm46V", "Glm4vMoeForConditionalGeneration", "glm4v_moe", size)


def kimi_k25(folder):
    tokens = [f"<|media_{name}|>" for name in ("begin", "content", "pad", "end")]
    sizes = {"in_patch_limit": 4096, "patch_size": 14, "merge_kernel_size": 2, "patch_limit_on_one_side": 256}
    others = {"fixed_output_tokens": None, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    video = {"in_patch_limit_each_frame": 4096, "in_patch_limit_video": None, "temporal_merge_kernel_size": 4}
    _other(
        folder,
        tokens,
        _template("<|media_begin|>image<|media_content|><|media_pad|><|media_end|>"),
        {"media_proc_cfg": sizes | others | video},
        "KimiK25ForConditionalGeneration",
        "kimi_k25",
        vision_config={},
        use_unified_vision_chunk=True,
        image_token_id="<|media_pad|>",
    )


def llama4(folder):
    names = "image image_start image_end patch tile_x_separator tile_y_separator"
    _other(
        folder,
        [f"<|{name}|>" for name in names.split()],
        _template("<|image|>"),
        {
            "image_processor_type": "Llama4ImageProcessor",
            "processor_class": "Llama4Processor",
            "max_patches": 16,
        },
        "Llama4ForConditionalGeneration",
        "llama4",
        vision_config={"image_size": 336, "patch_size": 14, "pixel_shuffle_ratio": 0.5},
    )


def minimax_m3(folder):
    tokens = [f"]<]{name}[>[" for name in ("image", "video", "start of image", "end of image")]
    processor = {"patch_size": 14, "merge_size": 2}
    architecture = "MiniMaxM3SparseForConditionalGeneration"
    template = _published("MiniMax-M3")
    _other(folder, tokens, template, processor, architecture, "minimax_m3_vl", vision_config={})


def mistral3(folder):
    kinds = {"image_processor_type": "PixtralImageProcessor", "processor_class": "PixtralProcessor"}
    _other(
        folder,
        ["[IMG]", "[IMG_BREAK]", "[IMG_END]"],
        _template("[IMG]"),
        kinds | {"patch_size": 14, "size": {"longest_edge": 1540}},
        "Mistral3ForConditionalGeneration",
        "mistral3",
        vision_config={"model_type": "pixtral", "image_size": 1540, "patch_size": 14},
        spatial_merge_size=2,
        image_token_index="[IMG]",
    )
    _write(folder, "processor_config.json", {"patch_size": 14, "spatial_merge_size": 2})


def _in_mistral_format(folder, version, key, sizes):
    mistral.tekken(version, folder)
    _write(folder, "tekken.json", json.loads((folder / "tekken.json").read_bytes()) | {key: sizes})
    (folder / "config.json").unlink()
    text = {"dim": 64, "n_layers": 1, "head_dim": 32, "hidden_dim": 64, "n_heads": 2, "n_kv_heads": 2}
    text |= {"norm_eps": 1e-5, "vocab_size": 131072, "max_position_embeddings": 32768}
    vision = {"hidden_size": 64, "num_channels": 3, "intermediate_size": 64, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "rope_theta": 1e4, "image_token_id": 10}
    vision |= {"image_size": sizes["max_image_size"], "patch_size": sizes["image_patch_size"]}
    _write(folder, "params.json", text | {"vision_encoder": vision})


def pixtral(folder):
    _in_mistral_format(folder, 3, "multimodal", {"image_patch_size": 16, "max_image_size": 1024})


def mistral_v7(folder):
    sizes = {"image_patch_size": 14, "max_image_size": 1540, "spatial_merge_size": 2}
    _in_mistral_format(folder, 7, "image", sizes)


def mistral_v15(folder):
    sizes = {"image_patch_size": 14, "max_image_size": 770, "spatial_merge_size": 2}
    _in_mistral_format(folder, 15, "image", sizes)


def deepseek_v41(folder):
    deepseek.deepseek(folder)
    # vLLM insists on this id for the placeholder.
    file = folder / "tokenizer.json"
    file.write_text(file.read_text("utf-8").replace("<｜image2｜>", "<｜deepseek_image｜>"), "utf-8")
    vision = {"num_hidden_layers": 1, "max_image_tokens": 1024, "max_wh_ratio": 8}
    generate.write_config(folder, "DeepseekV41ForCausalLM", "deepseek_v41", vision_config=vision)


def data_url(file):
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"


def part(path, file):
    if path == MESSAGES:
        source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(file).decode()}
        return {"type": "image", "source": source}
    if path == RESPONSES:
        return {"type": "input_image", "image_url": data_url(file)}
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def body_of(path, *messages):
    body = {
        "model": MODEL,
        "mm_payload": "none",
        "input" if path == RESPONSES else "messages": list(messages),
    }
    return body | ({"max_tokens": 100} if path == MESSAGES else {})


def _from_a_tool(path, parts):
    """A screenshot that a tool took."""
    if path == MESSAGES:
        use = {"type": "tool_use", "id": "c1", "name": "look", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "c1", "content": parts}
        return samples.said("assistant", [use]), samples.said("user", [result])
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
        detailed = [each | {"detail": "auto"} if "image_url" in each else each for each in parts]
        return call, {"type": "function_call_output", "call_id": "c1", "output": detailed}
    called = samples.said("assistant", None, tool_calls=[samples.call("look", "{}", "c1")])
    return called, samples.said("tool", parts, tool_call_id="c1")


def request(marker, draw, number):
    """Carries the picture of that number, and at times others. The second time round it is less plain."""
    files = list(FILES.values())
    path = draw.choice([CHAT, MESSAGES, RESPONSES] + [CHAT, "/tokenize"] * (number >= len(files)))
    # The later ones are of moderate size.
    others = draw.choices(files[26:], k=draw.choice([0, 0, 0, 1, 2]))
    text_type = "input_text" if path == RESPONSES else "text"
    # vLLM's render routes refuse their own reply when two of Gemma 3's pictures touch.
    apart = marker == "<start_of_image>" and path != "/tokenize"
    parts = [part(path, files[number % len(files)])]
    for file in others:
        parts += [{"type": text_type, "text": "and"}] * apart + [part(path, file)]
    if path == CHAT and draw.random() < 0.15:
        # vLLM remembers the picture that a uuid came with.
        named = parts[0] | {"uuid": f"picture {number % len(files)}"}
        parts[0] = draw.choice([named, {"image_url": parts[0]["image_url"]["url"]}])
    for _ in range(draw.randrange(3)):
        words = marker if draw.random() < 0.05 and not apart else generate.words(draw)
        parts.insert(draw.randrange(len(parts) + 1), {"type": text_type, "text": words})
    messages = [samples.said("user", parts)]
    if number >= len(files) and draw.random() < 0.6 and not (apart and others):
        messages = [samples.said("user", "Look"), *_from_a_tool(path, parts)]
    body = body_of(path, *messages)
    if number >= len(files) and path == CHAT and draw.random() < 0.7:
        body |= {"truncate_prompt_tokens": draw.choice([-1, 290, 300, 600]), "return_token_offsets": True}
        body["truncation_side"] = draw.choice([None, "left", "right"])
    return path, body


class _EachPictureInTurn(Suite):
    def requests(self, count=None):
        drawn = (self.request(random.Random(f"{self.name} {at}"), at) for at in range(count or self.count))
        return [(path, json.dumps(body).encode()) for path, body in drawn]


def taken_request(fill, draw, number):
    """As `request`, but not one of the kinds that vLLM always refuses in this format."""
    while True:
        path, body = request(_MARKERS[fill], draw, number)
        has_calls = len(body.get("messages", ())) > 1
        takes_calls = path != "/tokenize" and fill in (deepseek_v41, mistral_v15)
        if (fill is deepseek_v41 or path != RESPONSES) and (takes_calls or not has_calls):
            return path, body


def odd_request(draw, number):
    path, files = draw.choice([CHAT, MESSAGES, RESPONSES]), list(ODD_FILES.values())
    return path, body_of(path, samples.said("user", [part(path, files[number % len(files)])]))


def brief_request(marker, draw, number):
    """Of moderate pictures, and at once less plain."""
    return request(marker, draw, len(FILES) + 26 + number % (len(FILES) - 26))


# Moderate pictures whose files say nothing of turning them.
_UPRIGHT = [file for file in list(FILES.values())[26:] if not re.search(rb"(?i)exif|xmp|adobe", file)]


def ordered_request(draw, number):
    """Pictures in several messages, among them results that do not come in the order of their calls."""

    def parts():
        kinds = [part(CHAT, draw.choice(_UPRIGHT)), samples.text(generate.words(draw))]
        return [draw.choice(kinds) for _ in range(draw.randrange(1, 4))]

    messages = [samples.said("system", "Be brief.")] * draw.randrange(2)
    messages += [samples.said("user", parts()) for _ in range(draw.randrange(1, 3))]
    if number % 3 == 1:
        ids = [f"call0000{at}" for at in range(3)]
        messages.append(
            samples.said("assistant", None, tool_calls=[samples.call("look", "{}", id) for id in ids])
        )
        contents = [parts(), "Nothing", parts() if draw.random() < 0.5 else "Nothing"]
        messages += [
            samples.said("tool", content, tool_call_id=id)
            for id, content in zip(draw.sample(ids, 3), contents, strict=True)
        ]
    return CHAT, body_of(CHAT, *messages)


_IN_MISTRAL_FORMAT = pixtral, mistral_v7, mistral_v15
_MARKERS = {
    **dict.fromkeys((qwen2_5_vl, qwen3_vl, qwen3_5), "<|image_pad|>"),
    gemma3: "<start_of_image>",
    **dict.fromkeys((gemma4, glm4v, glm4_6v, llama4), "<|image|>"),
    **dict.fromkeys((mistral3, *_IN_MISTRAL_FORMAT), "[IMG]"),
    kimi_k25: "<|media_pad|>",
    minimax_m3: "]<]image[>[",
    deepseek_v41: "<｜deepseek_image｜>",
}
_STRINGS = {"chat_template_content_format": "string"}
_FLAGS = {
    "pixels": (qwen2_5_vl, {"min_pixels": 50_000, "max_pixels": 200_000, "fps": 1}, None),
    "size": (qwen2_5_vl, {"size": {"shortest_edge": 50_000, "longest_edge": 200_000}}, None),
    "scoped": (qwen3_vl, {"images_kwargs": {"max_pixels": 150_000}}, {"video": {"num_frames": 8}}),
    "background": (qwen3_vl, None, {"image": {"rgba_background_color": [0, 9, 0], "max_filesize_mb": 1.5}}),
    "own_mode": (qwen3_vl, None, {"image": {"image_mode": None, "other": True}}),
    "budget": (gemma4, {"max_soft_tokens": 70}, None),
    "glm_size": (glm4v, {"size": {"shortest_edge": 50_000, "longest_edge": 300_000}}, None),
    "tiles": (llama4, {"max_patches": 6, "resize_to_max_canvas": True}, None),
    "detail": (minimax_m3, {"detail": "low"}, None),
    "long_side": (minimax_m3, {"max_long_side_pixel": 400}, None),
    "edge": (mistral3, {"size": {"longest_edge": 280}}, None),
    "kimi_background": (kimi_k25, None, {"image": {"rgba_background_color": [0, 9, 0]}}),
}


def _suite(name, fill, draws, count, settings=None):
    settings = {flag: value for flag, value in (settings or {}).items() if value}
    if draws is request and fill in (*_IN_MISTRAL_FORMAT, deepseek_v41):
        draws = functools.partial(taken_request, fill)
    elif draws in (request, brief_request):
        draws = functools.partial(draws, _MARKERS[fill])
    # In Mistral's format, vLLM fails on a picture that its EXIF data turn, and on results that change places.
    crashes = ("prompt placeholders",) if fill in _IN_MISTRAL_FORMAT else ()
    return _EachPictureInTurn(f"pictures_{name}", fill, draws, count, settings, crashes=crashes)


SUITES = [
    *(_suite(fill.__name__, fill, request, 100) for fill in _MARKERS),
    *(_suite(f"{fill.__name__}_strings", fill, request, 24, _STRINGS) for fill in (qwen2_5_vl, gemma4)),
    *(
        _suite(f"{fill.__name__}_strings", fill, brief_request, 10, _STRINGS)
        for fill in (glm4v, kimi_k25, llama4, minimax_m3)
    ),
    *(
        _suite(f"{fill.__name__}_ordered", fill, ordered_request, 24)
        for fill in (deepseek_v41, pixtral, mistral_v15)
    ),
    *(_suite(f"{fill.__name__}_odd", fill, odd_request, len(ODD_FILES)) for fill in (qwen3_vl, kimi_k25)),
    *(
        _suite(
            f"flag_{name}",
            fill,
            brief_request,
            16,
            {"mm_processor_kwargs": sizes, "media_io_kwargs": loading},
        )
        for name, (fill, sizes, loading) in _FLAGS.items()
    ),
]
