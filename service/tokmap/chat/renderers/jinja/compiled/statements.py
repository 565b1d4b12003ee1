"""Translates Jinja's statements to Python source. Jinja's own analysis resolves the variables' names."""

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from time import monotonic
from types import MappingProxyType
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.idtracking import VAR_LOAD_ALIAS, VAR_LOAD_PARAMETER, VAR_LOAD_RESOLVE, symbols_for_node
from jinja2.runtime import LoopContext
from jinja2.utils import missing

from tokmap.chat.renderer import OverBudget
from tokmap.chat.renderers.jinja.compiled import calls
from tokmap.chat.renderers.jinja.compiled.expressions import (
    LOOKING_AROUND,
    SPECIAL_NAMES,
    Expressions,
    Loop,
    NotCompilable,
    Scope,
    is_attribute,
)
from tokmap.chat.renderers.jinja.compiled.meter import UNDEFINED, Meter
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT, ChatNamespace

# Takes the messages and the other variables.
Compiled = Callable[[list[Any], dict[str, Any], Meter], list[str]]
Lines = Iterator[str]

_TICK = "if monotonic() > m.until: m.check()"
_RUNTIME = {
    "LoopContext": LoopContext,
    "MAPPINGS": (dict, MappingProxyType),
    "Namespace": ChatNamespace,
    "OverBudget": OverBudget,
    "UNDEFINED": UNDEFINED,
    "Undefined": Undefined,
    "attribute": ENVIRONMENT.getattr,
    "calls": calls,
    "first": operator.itemgetter(0),
    "missing": missing,
    "monotonic": monotonic,
    "operator": operator,
    **{f"global_{name}": value for name, value in ENVIRONMENT.globals.items()},
}


def compile_tree(tree: nodes.Template) -> Compiled | None:
    """None for a template that only Jinja can run, or refuse. Nothing of the template runs here."""
    try:
        writer = _Statements(tree)
        source = "\n".join(writer.function(tree))
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            code = compile(source, "<chat template>", "exec")
    except Exception:
        return None
    names = _RUNTIME | writer.expressions.functions
    exec(code, names)
    return names["render"]  # type: ignore[no-any-return]


def _indented(lines: Iterable[str]) -> list[str]:
    return [" " + line for line in lines] or [" pass"]


def _is_refusal(node: nodes.Expr) -> bool:
    match node:
        case nodes.Call(
            node=nodes.Name(name="raise_exception"), args=[_], kwargs=[], dyn_args=None, dyn_kwargs=None
        ):
            return True
    return False


class _Statements:
    def __init__(self, tree: nodes.Template) -> None:
        self.expressions = Expressions(tree)
        self._source = self.expressions.source
        self._resolved: set[str] = set()

    def function(self, tree: nodes.Template) -> Lines:
        body = _indented(self._scoped(tree.body, Scope(symbols_for_node(tree))))
        yield "def render(r_messages, variables, m):"
        yield " write = m.out.extend"
        for name in sorted(self._resolved - {"messages"}):
            default = f"global_{name}" if name in ENVIRONMENT.globals else "UNDEFINED"
            yield f" r_{name} = variables.get({name!r}, {default})"
        yield from body
        yield " return m.finish()"

    def _enter(self, scope: Scope) -> Lines:
        for variable, (action, origin) in scope.symbols.loads.items():
            if action == VAR_LOAD_RESOLVE:
                if origin != "loop":
                    self._resolved.add(origin)
                    yield f"{variable} = r_{origin}"
            elif action != VAR_LOAD_PARAMETER:
                yield f"{variable} = {origin if action == VAR_LOAD_ALIAS else 'UNDEFINED'}"

    def _scoped(self, body: list[nodes.Node], scope: Scope) -> Lines:
        yield from self._enter(scope)
        yield from self._body(body, scope)

    def _body(self, body: list[nodes.Node], scope: Scope) -> Lines:
        pieces: list[str] = []
        flat = (each for node in body for each in (node.nodes if isinstance(node, nodes.Output) else [node]))
        for node in (*flat, None):
            if isinstance(node, nodes.Expr) and (
                not _is_refusal(node) or "raise_exception" in self.expressions.macros
            ):
                pieces += self.expressions.pieces(node, scope)
                continue
            if pieces:
                yield f"write(({', '.join(pieces)},))"
                pieces = []
            if node is not None:
                write = getattr(self, "_" + type(node).__name__.lower(), None)
                if write is None:
                    raise NotCompilable
                yield from write(node, scope)

    def _call(self, node: nodes.Call, scope: Scope) -> Lines:
        yield f"calls.refuse(m, {self._source(node.node, scope)}, {self._source(node.args[0], scope)})"

    def _if(self, node: nodes.If, scope: Scope) -> Lines:
        scope = replace(scope, soft=True)
        for branch in (node, *node.elif_):
            yield f"{'if' if branch is node else 'elif'} {self._source(branch.test, scope)}:"
            yield from _indented(self._body(branch.body, scope))
        if node.else_:
            yield "else:"
            yield from _indented(self._body(node.else_, scope))

    def _target(self, node: nodes.Node, scope: Scope) -> str:
        if isinstance(node, nodes.Name):
            return self.expressions.variable(node.name, scope)
        if isinstance(node, nodes.Tuple):
            return "(" + "".join(f"{self._target(item, scope)}, " for item in node.items) + ")"
        raise NotCompilable

    def _store(self, target: nodes.Node, value: str, scope: Scope) -> Lines:
        if not isinstance(target, nodes.NSRef):
            yield f"{self._target(target, scope)} = {value}"
            return
        owner = self.expressions.variable(target.name, scope)
        yield f"if type({owner}) is not Namespace: raise OverBudget"
        place = f".{target.attr}" if is_attribute(target.attr) else f"[{target.attr!r}]"
        yield f"{owner}{place} = {value}"

    def _assign(self, node: nodes.Assign, scope: Scope) -> Lines:
        return self._store(node.target, self._source(node.node, scope), scope)

    def _block_text(self, body: list[nodes.Node], scope: Scope) -> Lines:
        yield "m.open()"
        yield from self._scoped(body, replace(scope, can_break=False))
        yield "block = m.close()"

    def _assignblock(self, node: nodes.AssignBlock, scope: Scope) -> Lines:
        inner = scope.inner(node)
        yield from self._block_text(node.body, inner)
        value = "block" if node.filter is None else self._source(node.filter, inner)
        yield from self._store(node.target, value, scope)

    def _filterblock(self, node: nodes.FilterBlock, scope: Scope) -> Lines:
        inner = scope.inner(node)
        yield from self._block_text(node.body, inner)
        yield f"write(({self._source(node.filter, inner)},))"

    def _callblock(self, node: nodes.CallBlock, scope: Scope) -> Lines:
        """Only {% generation %}."""
        if not isinstance(node.call.node, nodes.ExtensionAttribute):
            raise NotCompilable
        return self._scoped(node.body, replace(scope.inner(node), can_break=False))

    def _with(self, node: nodes.With, scope: Scope) -> Lines:
        inner = scope.inner(node)
        yield from self._enter(inner)
        for target, value in zip(node.targets, node.values, strict=True):
            yield f"{self._target(target, inner)} = {self._source(value, scope)}"
        yield from self._body(node.body, inner)

    def _macro(self, node: nodes.Macro, scope: Scope) -> Lines:
        if node.name in SPECIAL_NAMES or not node.name.isascii():
            raise NotCompilable
        inner = replace(scope.inner(node), can_break=False)
        names = [argument.name for argument in node.args]
        if len(set(names)) < len(names):
            raise NotCompilable
        first_default = len(names) - len(node.defaults)
        parameters = (f"p{at}={'UNDEFINED' if at < first_default else 'missing'}" for at in range(len(names)))
        lines = ["m.open()", *self._enter(inner)]
        for at, argument in enumerate(node.args):
            value = f"p{at}"
            if at >= first_default:
                # A default that reads a later parameter finds it unbound, and fails.
                default = self._source(node.defaults[at - first_default], inner)
                value = f"{default} if {value} is missing else {value}"
            lines.append(f"{self._target(argument, inner)} = {value}")
        yield f"def {scope.symbols.ref(node.name)}({', '.join(parameters)}):"
        yield from _indented([*lines, *self._body(node.body, inner), "return m.close()"])

    def _break(self, node: nodes.Node, scope: Scope) -> Lines:
        if not scope.can_break:
            raise NotCompilable
        yield type(node).__name__.lower()

    _continue = _break

    def _for(self, node: nodes.For, scope: Scope) -> Lines:
        if node.recursive:
            raise NotCompilable
        loop = Loop(self.expressions.temporary())
        name = loop.prefix
        inner = replace(scope.inner(node, for_branch="body"), loop=loop, can_break=True)
        target, items = self._target(node.target, inner), self._source(node.iter, scope)
        body = [_TICK, *self._scoped(node.body, inner)]
        if node.test is not None:
            tested = scope.inner(node, for_branch="test")
            test = [_TICK, f"if {self._source(node.test, tested)}: yield {target}"]
            yield f"def {name}f(items):"
            yield from _indented([*self._enter(tested), f"for {target} in items:", *_indented(test)])
            items = f"{name}f({items})"
        if not loop.reads.isdisjoint(LOOKING_AROUND):
            yield f"{name}s = {items}"
            yield f"if type({name}s) is list: {name}c = None; {name}n = len({name}s) - 1"
            yield f"else: {name}c = LoopContext({name}s, Undefined); {name}s = map(first, {name}c)"
            items = f"{name}s"
        if node.else_:
            # As in Jinja, only an iteration that reaches its end counts.
            yield f"{name}e = True"
            body.append(f"{name}e = False")
        yield f"for {name}i, {target} in enumerate({items}):" if loop.reads else f"for {target} in {items}:"
        yield from _indented(body)
        if node.else_:
            yield f"if {name}e:"
            yield from _indented(self._scoped(node.else_, scope.inner(node, for_branch="else")))
