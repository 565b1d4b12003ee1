"""The next turns that are compared with the `renderers` package, whose formats are written by hand."""

import json
import re
from pathlib import Path

import support
from chat.samples import WEATHER, call, said
from chat.suites.pictures import write_tokenizer

RECORD = Path(__file__).with_name("bridges.json")
# By the package's name for a format, its template among TRL's, and the arguments for both. Laguna is left
# out: there the package omits a newline that both the template and its own rendering have.
FORMATS = {
    "qwen3": ("qwen3", {"enable_thinking": False}),
    "qwen3.5": ("qwen3_5_think", {"enable_thinking": True}),
    "qwen3.6": ("qwen3_6", {"enable_thinking": True}),
    "qwen3.8": ("qwen3_8", {"enable_thinking": True}),
    "qwen3-vl": ("qwen3_vl", {}),
    "gemma4": ("gemma4_v10", {"enable_thinking": True}),
    "glm-4.5": ("glm4moe", {}),
    "glm-5": ("glm5", {}),
    "glm-5.1": ("glm5_1", {}),
    "glm-5.3": ("glm5_3", {}),
    "inkling": ("inkling", {}),
    "llama-3": ("llama3_2", {}),
    "nemotron-3": ("nemotron_3_nano", {}),
    "nemotron-3-ultra": ("nemotron_3_ultra", {}),
    "nemotron-3.5": ("nemotron_3_5_lightning", {}),
}
_ASKS = said("user", "Weather in Zürich?")
_CALLS = [call("weather", {"city": city}, f"call0000{at}") for at, city in enumerate(["Zürich", "Bern"])]
_RESULTS = [said("tool", f"{at}1 °C", tool_call_id=f"call0000{at}", name="weather") for at in range(2)]
# The messages so far, and the new ones.
CASES = {
    "a question": ([_ASKS, said("assistant", "Mild.", reasoning_content="Hm.")], [said("user", "And Bern?")]),
    "a result": (
        [_ASKS, said("assistant", "", tool_calls=_CALLS[:1], reasoning_content="Look.")],
        _RESULTS[:1],
    ),
    "two results": ([_ASKS, said("assistant", "", tool_calls=_CALLS)], _RESULTS),
}
TOOLS = [WEATHER]
_MORE_TOKENS = "<|endoftext|> <|begin_of_text|> <|end_of_text|> <|eom_id|> <bos> <eos> [gMASK]"


def template(name):
    return (support.data_folder() / "trl" / f"{FORMATS[name][0]}.jinja").read_text(encoding="utf-8")


def tokenizer(folder, more=()):
    """A small vocabulary in which the markers of all these formats are tokens."""
    markers = {marker for name in FORMATS for marker in re.findall(r"<[\w|｜/▁]+>", template(name))}
    write_tokenizer(folder, "qwen", sorted(markers | {*_MORE_TOKENS.split(), *more}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<bos>", "eos_token": "<eos>"}))
