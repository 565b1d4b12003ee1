"""Chats with pictures, in all three APIs. The vocabularies are real ones cut short, to compile quickly."""

import base64
import functools
import json
import random
import zipfile
from pathlib import Path

import support
from chat import generate, samples
from chat.agent_requests import MESSAGES, RESPONSES
from chat.recording import CHAT, MODEL, Suite

with zipfile.ZipFile(Path(__file__).parents[1] / "recorded" / "pictures.zip") as archive:
    FILES = {name: archive.read(name) for name in archive.namelist()}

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
    template = (support.data_folder() / "llama.cpp" / "templates" / "Qwen3.5-4B.jinja").read_text("utf-8")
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


_MARKERS = {
    **dict.fromkeys((qwen2_5_vl, qwen3_vl, qwen3_5), "<|image_pad|>"),
    **{gemma3: "<start_of_image>", gemma4: "<|image|>"},
}
_AS_STRINGS = {"chat_template_content_format": "string"}
SUITES = [
    _EachPictureInTurn(
        f"pictures_{fill.__name__}{suffix}", fill, functools.partial(request, marker), count, settings
    )
    for fill, marker in _MARKERS.items()
    for suffix, count, settings in (("", 100, {}), ("_strings", 24, _AS_STRINGS))
    if not suffix or fill in (qwen2_5_vl, gemma4)
]
