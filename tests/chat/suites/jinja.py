"""Models whose chats go through their own template."""

import functools
import json

import support
from chat import generate, samples
from chat.recording import Suite

CHATML = ("<|im_start|>", "<|im_end|>", "<|endoftext|>")


def qwen(folder):
    (folder / "tokenizer.json").symlink_to(support.tokenizer_json("qwen"))
    config = {"eos_token": "<|im_end|>", "chat_template": samples.template(samples.QWEN3)}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder)


SUITES = [Suite("qwen3", qwen, functools.partial(generate.request, tokens=CHATML))]
