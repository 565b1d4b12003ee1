"""Faster forms of what a chat template does for every message. Each gives what Jinja's own would."""

from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context, LoopContext
from jinja2.utils import missing

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset({"first", "last", "index", "index0", "revindex", "revindex0", "length"})

# Python code for a look-up's result, and for when that is right. A key is quoted unless it is one of our own.
_FROM_DICT = "({value}[{key!r}] if {key!r} in {value} else absent[{key!r}])", "is dict"
_FROM_NAMESPACE = "{value}.__dict__[{key!r}]", "is namespace_type and {key!r} in {value}.__dict__"
_FROM_LOOP = "{value}.{key}", "in loop_types"
_TESTS = {
    "defined": "(not isinstance({}, Undefined))",
    "undefined": "isinstance({}, Undefined)",
    "string": "isinstance({}, str)",
    "none": "({} is None)",
}


def _reads_loop(node: nodes.Getattr) -> bool:
    return isinstance(node.node, nodes.Name) and node.node.name == "loop" and node.attr in _LOOP_ATTRIBUTES


class InliningGenerator(CodeGenerator):
    """Writes the commonest look-ups into the template's code, sparing a call to the environment for each.

    A variable's name only suggests its type. The code checks the type, and otherwise asks the environment.
    """

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        self._namespaces = {target.name for target in node.find_all(nodes.NSRef)}
        super().visit_Template(node, frame)

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        owner = node.node.name if isinstance(node.node, nodes.Name) else None
        if _reads_loop(node):
            self._inline(_FROM_LOOP, "getattr", node.node, node.attr, frame)
        elif owner in self._namespaces:
            self._inline(_FROM_NAMESPACE, "getattr", node.node, node.attr, frame)
        elif node.attr not in _DICT_ATTRIBUTES:
            self._inline(_FROM_DICT, "getattr", node.node, node.attr, frame)
        else:
            super().visit_Getattr(node, frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if (
            isinstance(node.arg, nodes.Const)
            and type(node.arg.value) is str
            and node.arg.value not in _DICT_ATTRIBUTES
        ):
            self._inline(_FROM_DICT, "getitem", node.node, node.arg.value, frame)
        else:
            super().visit_Getitem(node, frame)

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        plain = not (node.args or node.kwargs or node.dyn_args or node.dyn_kwargs)
        if (
            plain
            and node.name in _TESTS
            and isinstance(node.node, nodes.Name | nodes.Getattr | nodes.Getitem)
        ):
            before, after = _TESTS[node.name].split("{}")
            self.write(before)
            self.visit(node.node, frame)
            self.write(after)
        else:
            super().visit_Test(node, frame)

    def _inline(
        self, form: tuple[str, str], fallback: str, owner: nodes.Node, key: str, frame: Frame
    ) -> None:
        value = self.temporary_identifier()
        result, condition = (code.format(value=value, key=key) for code in form)
        self.write(f"({result} if type({value} := ")
        self.visit(owner, frame)
        self.write(f") {condition} else environment.{fallback}({value}, {key!r}))")


class _Absent(dict[str, Undefined]):
    """What a dictionary gives for each key that it lacks. Only the dictionary's type shows in that."""

    def __missing__(self, key: str) -> Undefined:
        return self.setdefault(key, Undefined(obj={}, name=key))


class _Variables(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, missing)


class FlatContext(Context):
    """Keeps all variables in one dictionary. For each item, a loop looks up every name that it sets."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.vars = _Variables(self.parent)
        self.resolve_or_missing = self.vars.__getitem__  # type: ignore[assignment,method-assign]


class _ListLoop(LoopContext):
    """Goes through a list without a method call for each item. It knows only the _LOOP_ATTRIBUTES."""

    _iterable: list[Any]

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        for self.index0, item in enumerate(self._iterable):  # noqa: B020
            yield item, self

    @property
    def last(self) -> bool:
        return self.index0 == len(self._iterable) - 1


def _loop(iterable: Iterable[Any], *args: Any) -> LoopContext:
    return (_ListLoop if type(iterable) is list else LoopContext)(iterable, *args)


def names_for(tree: nodes.Template) -> dict[str, Any]:
    """The globals that InliningGenerator's code for this template needs, or runs faster with."""
    names: dict[str, Any] = {"absent": _Absent(), "loop_types": (_ListLoop, LoopContext)}
    uses = sum(name.name == "loop" for name in tree.find_all(nodes.Name))
    if uses == sum(map(_reads_loop, tree.find_all(nodes.Getattr))):
        names["LoopContext"] = _loop
    return names
