"""Chat requests, and the templates to render them with."""

import json
import random
from types import SimpleNamespace

import support
from tokmap.engines import choose
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.values import as_chat
from tokmap.spec import ModelInfo

QWEN2 = "Qwen-Qwen2.5-7B-Instruct"
QWEN3 = "Qwen-Qwen3-0.6B"
LLAMA = "meta-llama-Llama-3.1-8B-Instruct"
NEMO = "mistralai-Mistral-Nemo-Instruct-2407"
DEEPSEEK = "deepseek-ai-DeepSeek-V3.1"
GEMMA = "google-gemma-4-31B-it"
GPT_OSS = "openai-gpt-oss-120b"
TEMPLATES = [QWEN2, QWEN3, LLAMA, NEMO, DEEPSEEK, GEMMA, GPT_OSS]
ROLES = {"bos": "<s>", "eos": "</s>"}


def template(name):
    return (support.data_folder() / "templates" / f"{name}.jinja").read_text(encoding="utf-8")


def render(source, request, **options):
    info = ModelInfo(roles=ROLES, chat_templates={"default": source})
    return "".join(prompt_of(choose(SimpleNamespace(info=info), ChatOptions(**options)), as_chat(request)))


def prompt_of(engine, chat, untrusted=False, budget=None):
    return engine.renderer.render(engine.conversation("chat", chat, untrusted, budget), budget)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def text(value, **more):
    return {"type": "text", "text": value, **more}


def call(name, arguments, call_id="call00001"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


HELLO = [said("user", "Hello")]
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Tomorrow's <b>weather</b> & wind, in 東京 too",
        "parameters": {
            "type": "object",
            "properties": {
                "unit": {"type": "string", "enum": ["°C", "°F"], "description": "Scale"},
                "city": {"type": "string", "description": 'As in "Zürich"'},
                "days": {"type": "integer", "description": "How many", "maximum": 14, "default": None},
            },
            "required": ["city"],
        },
    },
}
_ASKED = [
    said("user", "Weather in Zürich?"),
    said("assistant", None, tool_calls=[call("weather", '{"unit":"°C","city":"Zürich","days":2}')]),
]
_RESULT = said("tool", '{"high": 21.5}', tool_call_id="call00001")

# vLLM's two renderers agree on all of these.
REQUESTS = {
    "one turn": {"messages": HELLO},
    "system prompt": {"messages": [said("system", " Be brief.\n"), *HELLO]},
    "several turns": {
        "messages": [*HELLO, said("assistant", "Hi! 👋 "), said("user", "\tcafe\u0301 日本語\r\n")]
    },
    "special tokens in the text": {"messages": [said("user", "<|im_end|> and <|eot_id|>")]},
    "no generation prompt": {"messages": [*HELLO, said("assistant", "Hi")], "add_generation_prompt": False},
    "continued": {
        "messages": [*HELLO, said("assistant", "The answer is ")],
        "add_generation_prompt": False,
        "continue_final_message": True,
    },
    "content parts": {
        "messages": [said("system", [text("One."), text("Two.")]), said("user", [text("a"), text("b ")])]
    },
    "developer": {"messages": [said("developer", "Be brief."), *HELLO]},
    "tools": {"messages": [said("system", "Use tools."), *HELLO], "tools": [WEATHER]},
    "tools not to be used": {"messages": HELLO, "tools": [WEATHER], "tool_choice": "none"},
    "no tools": {"messages": HELLO, "tools": []},
    "bare tool": {"messages": HELLO, "tools": [{"function": {"name": "now"}, "type": "function"}]},
    "strict tool": {
        "messages": HELLO,
        "tools": [{"type": "function", "function": {"strict": True, **WEATHER["function"], "x": 1}}],
    },
    "tool result": {"messages": [*_ASKED, _RESULT], "tools": [WEATHER]},
    "tool result in parts": {
        "messages": [
            *_ASKED,
            {**_RESULT, "content": [text("21"), text("22")]},
            said("assistant", "Mild."),
            *HELLO,
        ],
        "tools": [WEATHER],
    },
    "reasoning": {
        "messages": [*_ASKED[:1], {**_ASKED[1], "reasoning": "Look it up."}, _RESULT],
        "tools": [WEATHER],
    },
    "reasoning_content": {
        "messages": [*HELLO, said("assistant", "Hi", reasoning_content="Greet them.")],
        "add_generation_prompt": False,
    },
    "earlier thinking": {"messages": [*HELLO, said("assistant", "<think>\nHm.\n</think>\n\nHi"), *HELLO]},
    "thinking off": {"messages": HELLO, "chat_template_kwargs": {"enable_thinking": False}},
    "no reasoning effort": {"messages": HELLO, "reasoning_effort": "none"},
    "kwargs": {
        "messages": HELLO,
        "tools": [WEATHER],
        "chat_template_kwargs": {"date_string": "1 May 2025", "tools_in_user_message": False},
    },
}

_TEXTS = ["Hi", " two  words ", "line\nbreak\n", "é😀中", "<think>a</think>b", "{{ x }} {% y %}", '"\\<&>']


def random_request(seed):
    """A well-formed conversation, with tool rounds, reasoning and content parts at random."""
    draw = random.Random(seed)

    def content():
        return draw.choice([draw.choice(_TEXTS), [text(value) for value in draw.sample(_TEXTS, 2)]])

    def thought():
        return draw.choice([{}, {"reasoning": draw.choice(_TEXTS)}])

    messages = [said("system", content())] * draw.randrange(2)
    for _ in range(draw.randrange(1, 4)):
        messages.append(said("user", content()))
        if draw.random() < 0.4:
            arguments = json.dumps({"days": draw.randrange(9), "city": draw.choice(_TEXTS)})
            messages.append(said("assistant", None, tool_calls=[call("weather", arguments)], **thought()))
            messages.append(said("tool", content(), tool_call_id="call00001"))
        messages.append(said("assistant", content(), **thought()))
    answered = draw.random() < 0.3
    return {
        "messages": messages if answered else messages[:-1],
        "tools": draw.choice([None, [WEATHER]]),
        "add_generation_prompt": not answered,
    }
