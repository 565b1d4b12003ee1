"""What SGLang concludes about a chat template by reading it."""

import re
from collections.abc import Iterator

from jinja2 import nodes

from tokmap.chat.renderer import Budget, OverBudget
from tokmap.chat.renderers.jinja.template import Template
from tokmap.lazy import cached_property

_IS_TOGGLED = r"{0}\s+is\s+(defined\s+and\s+({0}\s+is\s+false|not\s+{0})|not\s+defined\s+or\s+{0})"
_IS_SET = r"set\s+{0}\s*=\s*{0}\s+if\s+{0}\s+is\s+defined\s+else\s+({1})|namespace\([^)]*{0}\s*=\s*true"


class Traits:
    def __init__(self, template: Template) -> None:
        self.template, self._source = template, template.source
        self._keeps_inline_system: bool | None = None

    @cached_property
    def as_parts(self) -> bool:
        """Whether a content that is a list stays one. Otherwise its texts are joined."""
        if any(word in self._source for word in ("image", "audio", "video", "vision")):
            return True
        return any(_is_content(loop.iter) for loop in self.template.tree.find_all(nodes.For))

    @cached_property
    def reads_reasoning(self) -> bool:
        return "reasoning_content" in _keys_read(self.template.tree)

    @cached_property
    def thinking(self) -> str | None:
        """The variable that turns thinking on and off; or "always", "mistral" or "hunyuan"; or None."""
        source = self._source
        if (
            self._has("<ifm|think>", "<ifm|think_fast>", "reasoning_effort")
            or self._has("<|channel|>")
            or (self._has(r"<|im_start|>assistant\n<think>\n") and "thinking" not in source)
            or (
                self._has("[gMASK]<sop>", "Reasoning Effort:", "<tool_call>", "<arg_key>", "<arg_value>")
                and "enable_thinking" not in source
            )
        ):
            return "always"
        if self._has("reasoning_effort", "[THINK]"):
            return "mistral"
        if self._has("reasoning_effort", "reasoning_mode_token", "no_think"):
            return "hunyuan"
        if self._has("low_effort", "truncate_history_thinking"):
            return "enable_thinking"
        for name, values in ("enable_thinking", "true|True|['\"]hybrid['\"]"), ("thinking", "true|True"):
            if re.search(f"{_IS_TOGGLED}|{_IS_SET}".format(name, values), source) or self._defaults(name):
                return name
        return None

    @cached_property
    def has_low_effort(self) -> bool:
        """Whether the effort "low" sets a variable of its own, as for Nemotron 3 Super."""
        return (
            self._has("low_effort", "truncate_history_thinking")
            and self.thinking == "enable_thinking"
            and False not in self._defaults("enable_thinking")
        )

    def keeps_inline_system(self, budget: Budget | None) -> bool:
        """Whether a system message that follows a user's shows in the prompt."""
        if self._keeps_inline_system is None:
            # It runs in Jinja2 itself, which only a worker's deadline and memory cap can stop.
            if budget:
                raise OverBudget
            marker = "__sglang_inline_system_sentinel__"
            said = ("system", "t"), ("user", "t"), ("system", marker), ("user", "t")
            text = self.template.render_bare([{"role": role, "content": text} for role, text in said])
            self._keeps_inline_system = marker in (text or "")
        return self._keeps_inline_system

    def _has(self, *texts: str) -> bool:
        return all(text in self._source for text in texts)

    def _defaults(self, name: str) -> set[bool]:
        """The truth values that the template gives the variable when it is not defined."""
        tree = self.template.tree
        stores = [node for node in tree.find_all(nodes.Name) if node.name == name and node.ctx == "store"]
        guarded = [
            statement.node.value
            for guard in tree.body
            if isinstance(guard, nodes.If) and not guard.else_ and not guard.elif_
            if len(stores) == 1 and _tests_undefined(guard.test, name)
            for statement in guard.body
            if isinstance(statement, nodes.Assign) and statement.target is stores[0]
            if isinstance(statement.node, nodes.Const) and isinstance(statement.node.value, bool)
        ]
        return set(guarded or _filter_defaults(tree, name))


def _is_name(node: nodes.Node | None, *names: str) -> bool:
    return isinstance(node, nodes.Name) and node.name in names


def _key(node: nodes.Node) -> object:
    """Of `a.key`, `a["key"]` or `a.get("key")`."""
    if isinstance(node, nodes.Getattr):
        return node.attr
    if isinstance(node, nodes.Getitem):
        return getattr(node.arg, "value", None)
    is_get = isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr) and node.node.attr == "get"
    return (
        getattr(node.args[0], "value", None)
        if isinstance(node, nodes.Call) and is_get and node.args
        else None
    )


def _keys_read(tree: nodes.Template) -> list[object]:
    return [_key(node) for node in tree.find_all((nodes.Getattr, nodes.Getitem, nodes.Call))]


def _is_content(node: nodes.Node | None) -> bool:
    while isinstance(node, nodes.Filter | nodes.Test) or (
        isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
    ):
        node = node.node
    return (
        isinstance(node, nodes.Getattr | nodes.Getitem)
        and _is_name(node.node, "message", "msg", "m")
        and _key(node) == "content"
    )


def _tests_undefined(test: nodes.Node, name: str) -> bool:
    inner, wanted = (test.node, "defined") if isinstance(test, nodes.Not) else (test, "undefined")
    return isinstance(inner, nodes.Test) and inner.name == wanted and _is_name(inner.node, name)


def _filter_defaults(tree: nodes.Template, name: str) -> Iterator[bool]:
    for node in tree.find_all(nodes.Filter):
        if node.name in ("default", "d") and _is_name(node.node, name) and node.args:
            given = [*node.args, *(each.value for each in node.kwargs if each.key == "boolean")]
            values = [each.value for each in given if isinstance(each, nodes.Const)]
            # default(true, true) turns false into true too, so it is no switch.
            if len(values) == len(given) and isinstance(values[0], bool) and not (values[1:] and all(values)):
                yield values[0]
