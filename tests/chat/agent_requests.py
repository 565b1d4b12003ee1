"""Seeded Anthropic Messages and OpenAI Responses requests. A change means recording their suites again."""

import json

from chat import generate
from chat.recording import MODEL

MESSAGES = "/v1/messages/render"
RESPONSES = "/v1/responses/render"
_BILLING = "x-anthropic-billing-header: cc_version=2.1; cch=1a2b;\nRest"
_NAMES = ["weather", "now", "ping", "search"]
_VALUES = [3, -1.5, 1e21, 10**30, True, None, [1, "é"], {"b": {"a": []}}]
_CACHED = {"cache_control": {"type": "ephemeral"}}


class _Drawer:
    def __init__(self, draw, tokens):
        self.draw, self.tokens = draw, tokens

    def chance(self, probability):
        return self.draw.random() < probability

    def maybe(self, probability, **fields):
        return fields if self.chance(probability) else {}

    def pick(self, *choices):
        return self.draw.choice(choices)

    def some(self, make, counts=(1, 1, 1, 2, 3)):
        return [make() for _ in range(self.pick(*counts))]

    def words(self):
        return generate.words(self.draw, self.tokens)

    def call_id(self):
        return f"{self.pick('', '', '', 'toolu_')}c{self.draw.randrange(10**8):08}"

    def arguments(self):
        return self.maybe(0.9, city=self.words(), x=self.pick(*_VALUES))

    def functions(self):
        functions = [dict(tool["function"]) for tool in generate.tools(self.draw)]
        return [each | self.maybe(0.2, defer_loading=self.chance(0.8)) for each in functions]


class _Messages(_Drawer):
    def text(self):
        return {"type": "text", "text": self.words()} | self.maybe(0.2, **_CACHED)

    def system(self):
        if self.chance(0.4):
            return _BILLING if self.chance(0.1) else self.words()
        return self.some(lambda: {"type": "text", "text": _BILLING}, (0, 0, 1)) + self.some(self.text)

    def tool(self, function):
        schema = dict(function.pop("parameters", {}))
        if self.chance(0.3):
            schema.pop("type", None)
        return {"input_schema": schema, **function} | self.maybe(0.2, type="custom", **_CACHED)

    def change(self, tools):
        if not tools or self.chance(0.3):
            tool = {"type": "tool_definition", "definition": self.tool(self.functions()[0])}
            return {"type": "tool_addition", "tool": tool}
        tool = {"type": "tool_reference", "name": self.pick(*tools)["name"]}
        return {"type": self.pick("tool_addition", "tool_removal"), "tool": tool}

    def thought(self):
        hidden = {"type": "redacted_thinking", "data": "AAAA"}
        return (
            hidden if self.chance(0.2) else {"type": "thinking", "thinking": self.words(), "signature": "s"}
        )

    def result(self, call):
        reference = {"type": "tool_reference", "tool_name": self.pick(*_NAMES)}
        blocks = self.some(self.text, (0, 1, 1, 2)) + [reference] * self.chance(0.2)
        content = self.maybe(0.95, content=self.pick(self.words(), blocks))
        return {"type": "tool_result", "tool_use_id": call["id"], **content} | self.maybe(0.1, is_error=True)

    def use(self):
        return {
            "type": "tool_use",
            "id": self.call_id(),
            "name": self.pick(*_NAMES),
            "input": self.arguments(),
        }

    def turns(self, tools):
        thoughts = (0, 0, 0, 1, 1, 2)
        for _ in range(self.pick(1, 1, 2, 3)):
            yield "user", self.pick(self.words(), self.some(self.text))
            if self.chance(0.2):
                changes = self.some(lambda: self.change(tools)) + self.some(self.text, (0, 1))
                yield "system", self.pick(self.system(), self.system(), changes)
            while self.chance(0.35):
                calls = self.some(self.use)
                yield "assistant", self.some(self.thought, thoughts) + self.some(self.text, (0, 0, 1)) + calls
                results = [*map(self.result, calls), *self.some(self.text, (0, 0, 0, 1))]
                self.draw.shuffle(results)
                yield "user", results
            blocks = self.some(self.thought, thoughts) + self.some(self.text)
            blocks += [self.result({"id": "x"})] * self.chance(0.05)
            yield "assistant", self.pick(self.words(), blocks)

    def body(self):
        tools = [*map(self.tool, self.functions())] if self.chance(0.5) else []
        turns = [{"role": role, "content": content} for role, content in self.turns(tools)]
        body = {"model": MODEL, "max_tokens": self.pick(2048, 8000)}
        body["messages"] = turns if self.chance(0.08) else turns[:-1]
        body |= self.maybe(0.6, system=self.system()) | self.maybe(1 if tools else 0.15, tools=tools)
        if tools and self.chance(0.3):
            body["tool_choice"] = {"type": self.pick("auto", "any", "none", "tool"), "name": tools[0]["name"]}
        kind = self.pick("enabled", "disabled", "disabled", "adaptive", "between_tools")
        body |= self.maybe(0.35, thinking={"type": kind, "budget_tokens": 1024})
        output = self.maybe(0.8, effort=self.pick("low", "medium", "high", "high", "xhigh", "max"))
        output |= self.maybe(0.3, format={"type": "json_schema", "schema": {"type": "object"}})
        body |= self.maybe(0.2, output_config=output)
        body |= self.maybe(0.1, chat_template_kwargs={"enable_thinking": self.chance(0.5)})
        body |= self.maybe(0.2, stream=True, temperature=1, metadata={"user_id": "u"})
        return body | (self.mistake() if self.chance(0.04) else {})

    def mistake(self):
        def saying(block):
            return {"messages": [{"role": "user", "content": [block]}]}

        removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "absent"}}
        return self.pick(
            {"max_tokens": self.pick(0, 9000, None)},
            {"thinking": {"type": "enabled", "budget_tokens": self.pick(10, 8000)}},
            {"tools": [self.pick({"type": "web_search_20250305", "name": "web_search"}, {"name": "bare"})]},
            {"tool_choice": {"type": "tool"}},
            {"messages": [{"role": "system", "content": [removal]}, {"role": "user", "content": "Hi"}]},
            saying(removal),
            saying({"type": "document", "source": {"type": "text", "data": "a"}}),
        )


class _Responses(_Drawer):
    def parts(self, kind, counts=(1, 1, 1, 2)):
        return self.some(lambda: {"type": kind, "text": self.words()}, counts)

    def status(self):
        return self.maybe(0.3, status=self.pick("completed", "completed", "in_progress", "incomplete"))

    def message(self, role):
        parts = self.parts("output_text" if role == "assistant" else "input_text")
        if role == "assistant" and self.chance(0.1):
            parts = self.pick([], self.parts("input_text"))
        message = {"role": role, "content": self.pick(self.words(), parts)} | self.maybe(0.5, type="message")
        status = self.status() if role == "assistant" or self.chance(0.1) else {}
        # vLLM fails on an assistant's string that has the other fields of an output item.
        has_id = not status or not isinstance(message["content"], str)
        return message | self.maybe(0.2 * has_id, id="msg_1") | self.maybe(0.05, name="al") | status

    def reasoning(self):
        item = {"type": "reasoning"} | self.maybe(
            0.7, id="rs_1", summary=self.parts("summary_text", (0, 1, 2))
        )
        item |= self.maybe(0.7, content=self.parts("reasoning_text", (0, 1, 1, 2)))
        return item | self.maybe(0.2, encrypted_content=None) | self.status()

    def tool(self):
        function = {"type": "function", **self.functions()[0]}
        function |= self.maybe(0.1, output_schema={"type": "string"}, note="é", allowed_callers=["direct"])
        function |= self.maybe(0.05, **{"async": True})
        custom = {"type": "custom", "name": self.pick("patch", "now")} | self.maybe(0.5, description="Edits")
        members = [{"type": "function", **each} for each in self.functions()] + [custom] * self.chance(0.3)
        namespace = {"type": "namespace", "name": self.pick("fs", "db"), "description": "", "tools": members}
        return self.pick(*[function] * 5, custom, namespace, namespace, {"type": "web_search"})

    def call_and_output(self):
        call_id = self.call_id()
        output = {
            "call_id": call_id,
            "output": self.pick(self.words(), self.words(), self.parts("input_text")),
        }
        if self.chance(0.15):
            call = {"type": "custom_tool_call", "call_id": call_id, "name": "patch", "input": self.words()}
            return call, {"type": "custom_tool_call_output", **output}
        if self.chance(0.2):
            arguments = self.pick({"query": self.words()}, '{"query": 1}', {})
            call = {"type": "tool_search_call", self.pick("id", "call_id"): call_id, "arguments": arguments}
            found = {"type": "tool_search_output", "tools": self.some(self.tool, (0, 1, 1, 2))}
            return call, found | self.maybe(0.5, call_id=call_id)
        output |= self.maybe(0.2, id="fco_1", status="completed")
        spelled = json.dumps(self.arguments(), ensure_ascii=self.chance(0.5))
        call = {"type": "function_call", "call_id": call_id, "name": self.pick(*_NAMES), "arguments": spelled}
        return call | self.maybe(0.15, namespace="fs") | self.status(), {
            "type": "function_call_output",
            **output,
        }

    def items(self):
        yield from self.some(lambda: self.message(self.pick("system", "developer")), (0, 0, 1))
        if self.chance(0.15):
            yield {"type": "additional_tools", "role": "developer", "tools": self.some(self.tool)}
        for turn in reversed(range(self.pick(1, 1, 2, 3))):
            yield self.message("user")
            if self.chance(0.08):
                yield self.message(self.pick("user", "developer"))
            while self.chance(0.4):
                calls, outputs = zip(*self.some(self.call_and_output), strict=True)
                said = self.some(self.reasoning, (0, 0, 1)) + self.some(
                    lambda: self.message("assistant"), (0, 0, 1)
                )
                yield from self.pick([*said, *calls], [*said, *calls], [*calls, *said])
                yield from outputs
            if turn or self.chance(0.2):
                yield from self.some(self.reasoning, (0, 0, 0, 1, 1, 2))
                yield from self.some(lambda: self.message("assistant"), (1, 1, 1, 1, 0, 2))

    def body(self):
        body = {"input": self.words() if self.chance(0.1) else list(self.items())}
        body |= self.maybe(0.5, instructions=self.words()) | self.maybe(0.5, model=MODEL, store=False)
        if self.chance(0.5):
            body["tools"] = self.some(self.tool, (0, 1, 2, 3, 4))
            search = {"type": "tool_search", "execution": self.pick("client", "client", "server")}
            search |= self.maybe(0.4, description="Finds", parameters={"type": "object", "properties": {}})
            body["tools"] += [search] * self.chance(0.25)
            named = {"type": "function", "name": self.pick(*_NAMES)}
            body |= self.maybe(0.2, tool_choice=self.pick("auto", "none", "none", named))
        effort = self.pick(None, "none", "minimal", "low", "medium", "high", "high", "xhigh")
        body |= self.maybe(0.3, reasoning={"effort": effort, "summary": "auto"})
        body |= self.maybe(0.1, chat_template_kwargs={"enable_thinking": self.chance(0.5)})
        body |= self.maybe(0.2, max_output_tokens=self.pick(16, 8100)) | self.maybe(0.1, truncation="auto")
        if self.chance(0.02):
            body |= {"input": "word " * 9000, "truncation": self.pick("auto", "auto", "disabled")}
        return body | (self.mistake() if self.chance(0.04) else {})

    def mistake(self):
        grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /a/"}
        item = self.pick(
            {"type": "reasoning", "summary": [], "encrypted_content": "gAAA"},
            {"type": "item_reference", "id": "msg_1"},
            {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}},
            {"type": "function_call", "name": "now", "arguments": "{}"},
            {"role": "tool", "content": "a"},
            {"role": "user", "content": [{"type": "input_file", "file_id": "file-1"}]},
        )
        return self.pick(
            *[{"input": [{"role": "user", "content": "Hi"}, item]}] * 4,
            {"previous_response_id": "resp_1"},
            {"prompt": {"id": "pmpt_1"}},
            {"tools": [{"type": "custom", "name": "patch", "format": grammar}]},
            {"tools": [{"type": "tool_search"}] * 2},
            {"tools": [], "tool_choice": "required"},
            {"max_output_tokens": 9000},
        )


def messages(draw, tokens=()):
    return MESSAGES, _Messages(draw, tokens).body()


def responses(draw, tokens=()):
    return RESPONSES, _Responses(draw, tokens).body()


def add_rarities(draw, body):
    """Now and then, what only some clients send: Codex's grammars, Claude Code's documents and edits."""
    drawer = _Drawer(draw, ())
    (_rare_responses if "input" in body else _rare_messages)(drawer, body)
    body |= drawer.maybe(0.04, chat_template_kwargs={"a": drawer.pick(None, "auto", 1)})


def _rare_messages(drawer, body):
    blocks = [each for turn in body["messages"] if type(turn["content"]) is list for each in turn["content"]]
    for block in blocks:
        if type(block.get("content")) is list and drawer.chance(0.1):
            source = {"type": "text", "media_type": "text/plain", "data": drawer.words()}
            block["content"].append({"type": "document", "source": source})
    edits = [
        {"type": "clear_thinking_20251015", "keep": {"type": "thinking_turns", "value": 1}},
        {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "input_tokens", "value": 1},
            "keep": {"type": "tool_uses", "value": 0},
        },
    ]
    body |= drawer.maybe(0.15, context_management={"edits": edits})


def _rare_responses(drawer, body):
    items = body["input"] if type(body["input"]) is list else []
    tools = [tool for holder in (body, *items) for tool in holder.get("tools", [])]
    for tool in [*tools, *(member for each in tools for member in each.get("tools", []))]:
        if tool["type"] == "custom":
            grammar = {"type": "grammar", "syntax": drawer.pick("lark", "regex"), "definition": "start: /é+/"}
            tool |= drawer.maybe(0.5, format=drawer.pick(grammar, grammar, {"type": "text"}))
            tool |= drawer.maybe(0.3, defer_loading=drawer.chance(0.7))
    for at, item in enumerate(items):
        if item.get("type") == "custom_tool_call":
            item |= drawer.maybe(0.4, namespace="fs")
        elif item.get("role") == "user" and drawer.chance(0.05):
            sealed = {"type": "encrypted_content", "encrypted_content": drawer.words()}
            parts = [{"type": "input_text", "text": drawer.words()}, sealed][drawer.pick(0, 0, 1) :]
            items[at] = {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": parts}
