"""Translates Jinja's expressions to Python source. There `m` is the `Meter`, which counts the cost."""

import enum
import itertools
import keyword
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jinja2 import nodes
from jinja2.compiler import operators
from jinja2.idtracking import Symbols

from tokmap.chat.renderers.jinja.compiled import calls, filters
from tokmap.chat.renderers.jinja.compiled.meter import SHORT_NEEDLE
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT


class NotCompilable(Exception):
    """The template is left to Jinja."""


class Kind(enum.Enum):
    """What a value is known to be."""

    ANY = enum.auto()
    TEXT = enum.auto()  # A str, or Markup.
    NUMBER = enum.auto()  # Booleans too.


class Code(NamedTuple):
    source: str
    kind: Kind = Kind.ANY


@dataclass
class Loop:
    """A loop's variables are named by `prefix`: its index, last index, sequence and LoopContext."""

    prefix: str
    reads: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Scope:
    symbols: Symbols
    loop: Loop | None = None
    # Within a condition, Jinja lets a filter that does not exist pass until it is used.
    soft: bool = False
    can_break: bool = False

    def inner(self, node: nodes.Node, **branch: str) -> "Scope":
        symbols = Symbols(self.symbols)
        symbols.analyze_node(node, **branch)
        return replace(self, symbols=symbols, soft=False)


# A list is indexed. Anything else has a LoopContext, which looks ahead no sooner than in Jinja.
LOOKING_AROUND = {
    "last": "{0}i == {0}n",
    "length": "{0}n + 1",
    "revindex": "{0}n + 1 - {0}i",
    "revindex0": "{0}n - {0}i",
    "previtem": "{0}s[{0}i - 1] if {0}i else UNDEFINED",
    "nextitem": "{0}s[{0}i + 1] if {0}i < {0}n else UNDEFINED",
}
_COUNTING = {"index0": "{0}i", "index": "({0}i + 1)", "first": "({0}i == 0)", "depth": "1", "depth0": "0"}
_INLINE_TESTS = {
    "defined": "(type({}) is not Undefined)",
    "undefined": "(type({}) is Undefined)",
    "string": "isinstance({}, str)",
    "mapping": "isinstance({}, MAPPINGS)",
    "none": "({} is None)",
    "true": "({} is True)",
    "false": "({} is False)",
}
_TEXT_FILTERS = frozenset({"trim", "tojson", "string", "join", "replace", "lower", "upper"})
_DICT_ATTRIBUTES = frozenset(dir(dict))
# Names that Jinja gives a meaning of its own.
SPECIAL_NAMES = frozenset({"self", "caller", "varargs", "kwargs", "loop", "_loop_vars", "_block_vars"})


def is_attribute(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name[0] != "_" and not keyword.iskeyword(name)


def _is_constant(node: nodes.Node) -> bool:
    if isinstance(node, nodes.List | nodes.Tuple):
        return all(map(_is_constant, node.items))
    return isinstance(node, nodes.Const)


def _constant_text(node: nodes.Node) -> str | None:
    return node.value if isinstance(node, nodes.Const) and type(node.value) is str else None


class Expressions:
    def __init__(self, tree: nodes.Template) -> None:
        self._numbers = itertools.count()
        # Each macro's parameters.
        self.macros: dict[str, list[str]] = {}
        self.namespaces: set[str] = set()
        self._has_markup = False
        # The filters and tests in use, by their names in the source.
        self.functions: dict[str, Any] = {}
        for node in _walk(tree):
            if type(node) is nodes.Filter:
                self._has_markup |= node.name in filters.MAKE_MARKUP
            elif type(node) is nodes.NSRef:
                self.namespaces.add(node.name)
            elif type(node) is nodes.Macro:
                names = [argument.name for argument in node.args]
                if self.macros.setdefault(node.name, names) != names or node.name in ENVIRONMENT.globals:
                    raise NotCompilable

    def temporary(self) -> str:
        return f"t{next(self._numbers)}"

    def variable(self, name: str, scope: Scope) -> str:
        """A macro is a bare Python function, so it must never become a value."""
        if name in SPECIAL_NAMES or name in self.macros or not name.isascii():
            raise NotCompilable
        return scope.symbols.ref(name)

    def code(self, node: nodes.Node, scope: Scope) -> Code:
        write = getattr(self, "_" + type(node).__name__.lower(), None)
        if write is None:
            raise NotCompilable
        return write(node, scope)  # type: ignore[no-any-return]

    def source(self, node: nodes.Node, scope: Scope) -> str:
        return self.code(node, scope).source

    def pieces(self, node: nodes.Node, scope: Scope) -> list[str]:
        """Items for a tuple of strings that together are the node's text. Nothing is copied to write them."""
        if isinstance(node, nodes.Concat):
            return [piece for part in node.nodes for piece in self.pieces(part, scope)]
        if isinstance(node, nodes.Add):
            terms = self._terms(node, scope)
            if any(term.kind is Kind.TEXT for term in terms):
                sources = [term.source for term in terms]
                return [f"*m.terms(({', '.join(sources)}))"] if self._has_markup else sources
            code = self._sum(terms)
        else:
            code = self.code(node, scope)
        if code.kind is Kind.TEXT:
            return [code.source]
        value, first = self._held(code.source)
        return [f"({value} if type({first}) is str else m.text({value}))"]

    def _held(self, source: str) -> tuple[str, str]:
        """A name for the value, and the source for its first use."""
        if source.isidentifier():
            return source, source
        name = self.temporary()
        return name, f"({name} := {source})"

    def _const(self, node: nodes.Const, scope: Scope) -> Code:
        value = node.value
        if isinstance(value, str):
            return Code(repr(value), Kind.TEXT)
        if value is not None and not math.isfinite(value):
            raise NotCompilable
        return Code(f"({value!r})", Kind.ANY if value is None else Kind.NUMBER)

    def _templatedata(self, node: nodes.TemplateData, scope: Scope) -> Code:
        return Code(repr(node.data), Kind.TEXT)

    def _name(self, node: nodes.Name, scope: Scope) -> Code:
        return Code(self.variable(node.name, scope))

    def _items(self, node: nodes.List | nodes.Tuple, scope: Scope) -> str:
        items = "".join(f"{self.source(item, scope)}, " for item in node.items)
        return f"[{items}]" if isinstance(node, nodes.List) else f"({items})"

    def _list(self, node: nodes.List | nodes.Tuple, scope: Scope) -> Code:
        return Code(f"m.{'made' if _is_constant(node) else 'built'}({self._items(node, scope)})")

    _tuple = _list

    def _dict(self, node: nodes.Dict, scope: Scope) -> Code:
        # Only a string's hash cannot be chosen to collide.
        keys = [pair.key for pair in node.items if _constant_text(pair.key) is None]
        if len(keys) > 256 or any(isinstance(key, nodes.List | nodes.Dict | nodes.Tuple) for key in keys):
            raise NotCompilable
        pairs = (
            f"{self._operand_of(pair.key, scope)}: {self.source(pair.value, scope)}" for pair in node.items
        )
        return Code(f"m.built({{{', '.join(pairs)}}})")

    def _operand_of(self, node: nodes.Node, scope: Scope) -> str:
        code = self.code(node, scope)
        return code.source if code.kind is Kind.NUMBER or _is_constant(node) else f"m.operand({code.source})"

    def _getattr(self, node: nodes.Getattr, scope: Scope) -> Code:
        name = node.node.name if isinstance(node.node, nodes.Name) else None
        if name == "loop" and scope.loop is not None:
            return self._loop_attribute(scope.loop, node.attr)
        return self._look_up(node.node, node.attr, "attribute", scope)

    def _loop_attribute(self, loop: Loop, name: str) -> Code:
        loop.reads.add(name)
        if name in _COUNTING:
            return Code(_COUNTING[name].format(loop.prefix), Kind.NUMBER)
        if name not in LOOKING_AROUND:
            raise NotCompilable
        source = f"(({LOOKING_AROUND[name]}) if {{0}}c is None else {{0}}c.{name})".format(loop.prefix)
        return Code(source, Kind.ANY if name.endswith("item") else Kind.NUMBER)

    def _look_up(self, owner: nodes.Node, key: str, otherwise: str, scope: Scope) -> Code:
        value, first = self._held(self.source(owner, scope))
        # A variable's name only suggests its type.
        if isinstance(owner, nodes.Name) and owner.name in self.namespaces and is_attribute(key):
            direct, kind = f"getattr({value}, {key!r}, UNDEFINED)", "Namespace"
        elif key not in _DICT_ATTRIBUTES:
            direct, kind = f"{value}.get({key!r}, UNDEFINED)", "dict"
        else:
            return Code(f"{otherwise}({first}, {key!r})")
        return Code(f"({direct} if type({first}) is {kind} else {otherwise}({value}, {key!r}))")

    def _getitem(self, node: nodes.Getitem, scope: Scope) -> Code:
        if (key := _constant_text(node.arg)) is not None:
            return self._look_up(node.node, key, "m.getitem", scope)
        owner = self.source(node.node, scope)
        if not isinstance(node.arg, nodes.Slice):
            return Code(f"m.getitem({owner}, {self.source(node.arg, scope)})")
        bounds = (node.arg.start, node.arg.stop, node.arg.step)
        inside = ":".join("" if bound is None else self._operand_of(bound, scope) for bound in bounds)
        return Code(f"m.made({owner}[{inside}])")

    def _terms(self, node: nodes.Node, scope: Scope) -> list[Code]:
        terms = []
        while isinstance(node, nodes.Add):
            terms.append(node.right)
            node = node.left
        return [self.code(term, scope) for term in (node, *reversed(terms))]

    def _add(self, node: nodes.Add, scope: Scope) -> Code:
        return self._sum(self._terms(node, scope))

    def _sum(self, terms: list[Code]) -> Code:
        """One term that is text, or a number, makes the sum fail unless all are."""
        sources = [term.source for term in terms]
        kinds = {term.kind for term in terms}
        if Kind.TEXT in kinds:
            return Code(f"m.{'sum' if self._has_markup else 'joined'}(({', '.join(sources)}))", Kind.TEXT)
        total = terms[0]
        for term in terms[1:]:
            if Kind.NUMBER in (total.kind, term.kind):
                total = Code(f"({total.source} + {term.source})", Kind.NUMBER)
            else:
                total = Code(f"m.add({total.source}, {term.source})")
        return total

    def _concat(self, node: nodes.Concat, scope: Scope) -> Code:
        return Code(f"m.joined(({', '.join(self.pieces(node, scope))}))", Kind.TEXT)

    def _sub(self, node: nodes.BinExpr, scope: Scope) -> Code:
        left, right = self.code(node.left, scope), self.code(node.right, scope)
        if right.kind is Kind.NUMBER and (node.operator == "-" or isinstance(node.right, nodes.Const)):
            return Code(f"({left.source} {node.operator} {right.source})", Kind.NUMBER)
        operation = {"-": "sub", "/": "truediv", "//": "floordiv"}[node.operator]
        return Code(f"m.arithmetic(operator.{operation}, {left.source}, {right.source})", Kind.NUMBER)

    _div = _floordiv = _sub

    def _mod(self, node: nodes.Mod, scope: Scope) -> Code:
        left, right = self.code(node.left, scope), self.source(node.right, scope)
        if left.kind is Kind.NUMBER and isinstance(node.right, nodes.Const):
            return Code(f"({left.source} % {right})", Kind.NUMBER)
        return Code(f"calls.remainder(m, {left.source}, {right})")

    def _mul(self, node: nodes.Mul, scope: Scope) -> Code:
        return Code(f"m.multiply({self.source(node.left, scope)}, {self.source(node.right, scope)})")

    def _pow(self, node: nodes.Pow, scope: Scope) -> Code:
        return Code(f"m.power({self.source(node.left, scope)}, {self.source(node.right, scope)})")

    def _and(self, node: nodes.BinExpr, scope: Scope) -> Code:
        left, right = self.code(node.left, scope), self.code(node.right, scope)
        kind = left.kind if left.kind is right.kind else Kind.ANY
        return Code(f"({left.source} {node.operator} {right.source})", kind)

    _or = _and

    def _not(self, node: nodes.UnaryExpr, scope: Scope) -> Code:
        return Code(f"({node.operator} {self.source(node.node, scope)})", Kind.NUMBER)

    _neg = _pos = _not

    def _condexpr(self, node: nodes.CondExpr, scope: Scope) -> Code:
        scope = replace(scope, soft=True)
        yes = self.code(node.expr1, scope)
        no = Code("UNDEFINED") if node.expr2 is None else self.code(node.expr2, scope)
        kind = yes.kind if yes.kind is no.kind else Kind.ANY
        return Code(f"({yes.source} if {self.source(node.test, scope)} else {no.source})", kind)

    def _compare(self, node: nodes.Compare, scope: Scope) -> Code:
        if len(node.ops) > 1:
            if any(each.op in ("in", "notin") for each in node.ops):
                raise NotCompilable
            rest = "".join(f" {operators[each.op]} {self._operand_of(each.expr, scope)}" for each in node.ops)
            return Code(f"({self._operand_of(node.expr, scope)}{rest})", Kind.NUMBER)
        symbol, sides = operators[node.ops[0].op], (node.expr, node.ops[0].expr)
        left, right = (
            Code(self._items(side, scope))
            if isinstance(side, nodes.List | nodes.Tuple) and _is_constant(side)
            else self.code(side, scope)
            for side in sides
        )
        # A comparison with a constant or a number takes no longer than reading that.
        if not symbol.endswith("in"):
            if not any(map(_is_constant, sides)) and Kind.NUMBER not in (left.kind, right.kind):
                return Code(f"(m.operand({left.source}) {symbol} m.operand({right.source}))", Kind.NUMBER)
        elif not _is_constant(sides[1]):
            needle = _constant_text(sides[0])
            if needle is None or len(needle) > SHORT_NEEDLE:
                return Code(f"({symbol[:-2]}m.contains({left.source}, {right.source}))", Kind.NUMBER)
            tick = "monotonic() > m.until and m.check()"
            # Python finds one character ten times as fast as several, and most texts lack a marker's first.
            whole, first_use = self._held(right.source)
            may_hold = f"(type({first_use}) is not str or {needle[:1]!r} in {whole})"
            return Code(f"({tick} or {symbol[:-2]}({may_hold} and {left.source} in {whole}))", Kind.NUMBER)
        return Code(f"({left.source} {symbol} {right.source})", Kind.NUMBER)

    def _keywords(self, node: nodes.Call | nodes.Filter | nodes.Test, scope: Scope) -> dict[str, str]:
        keywords = {str(each.key): self.source(each.value, scope) for each in node.kwargs}
        if node.dyn_args or node.dyn_kwargs or len(keywords) < len(node.kwargs):
            raise NotCompilable
        if not all(name.isascii() and name not in SPECIAL_NAMES for name in keywords):
            raise NotCompilable
        return keywords

    def _arguments(self, node: nodes.Call | nodes.Filter | nodes.Test, scope: Scope) -> str:
        """Each after a comma."""
        arguments = "".join(f", {self.source(argument, scope)}" for argument in node.args)
        keywords = self._keywords(node, scope)
        return f"{arguments}, **{_dictionary(keywords)}" if keywords else arguments

    def _call(self, node: nodes.Call, scope: Scope) -> Code:
        callee = node.node
        match callee:
            # No template can spell this: it is how a traced copy of one calls its notes.
            case nodes.Getattr(
                node=nodes.Getitem(node=nodes.ContextReference(), arg=nodes.Const(value=name))
            ):
                arguments = ", ".join(self.source(argument, scope) for argument in node.args)
                return Code(f"variables[{name!r}].{callee.attr}({arguments})", Kind.TEXT)
        if isinstance(callee, nodes.Getattr):
            return self._method(node, callee, scope)
        if isinstance(callee, nodes.Name) and callee.name in self.macros:
            return self._macro_call(node, callee.name, scope)
        function = self.source(callee, scope)
        is_namespace = isinstance(callee, nodes.Name) and callee.name == "namespace" and not node.args
        if is_namespace and all(is_attribute(each.key) for each in node.kwargs):
            return Code(f"calls.namespace(m, {function}, {_dictionary(self._keywords(node, scope))})")
        return Code(f"calls.function(m, {function}{self._arguments(node, scope)})")

    def _macro_call(self, node: nodes.Call, name: str, scope: Scope) -> Code:
        arguments = [self.source(argument, scope) for argument in node.args]
        positions = {parameter: f"p{index}" for index, parameter in enumerate(self.macros[name])}
        # Python refuses the same surplus and repeated arguments as Jinja.
        arguments += (
            f"{positions.get(key, 'surplus')}={value}" for key, value in self._keywords(node, scope).items()
        )
        return Code(f"{scope.symbols.ref(name)}({', '.join(arguments)})", Kind.TEXT)

    def _method(self, node: nodes.Call, callee: nodes.Getattr, scope: Scope) -> Code:
        name, owner, arguments = callee.attr, self.source(callee.node, scope), self._arguments(node, scope)
        if name in calls.STRIPS and not node.kwargs:
            return Code(f"calls.strip(m, {owner}, {name!r}{arguments})", Kind.TEXT)
        if not node.kwargs and (not node.args or _is_constant(node.args[0])):
            # These take constant time. Unbound, they also refuse an owner of another type.
            if name in ("startswith", "endswith"):
                return Code(f"str.{name}({owner}{arguments})", Kind.NUMBER)
            if name in ("get", "items", "keys", "values"):
                return Code(f"dict.{name}({owner}{arguments})")
        return Code(f"calls.method(m, {owner}, {name!r}{arguments})")

    def _filter(self, node: nodes.Filter, scope: Scope) -> Code:
        # A block's filter applies to the block's text.
        value = "block" if node.node is None else self.source(node.node, scope)
        arguments = self._arguments(node, scope)
        if node.name in ("length", "count") and not arguments:
            return Code(f"len({value})", Kind.NUMBER)
        function = self._function(node.name, filters.FILTERS, ENVIRONMENT.filters, scope)
        return Code(
            f"{function}(m, {value}{arguments})", Kind.TEXT if node.name in _TEXT_FILTERS else Kind.ANY
        )

    def _test(self, node: nodes.Test, scope: Scope) -> Code:
        value, arguments = self.source(node.node, scope), self._arguments(node, scope)
        if node.name in _INLINE_TESTS and not arguments:
            return Code(_INLINE_TESTS[node.name].format(value), Kind.NUMBER)
        function = self._function(node.name, filters.TESTS, ENVIRONMENT.tests, scope)
        return Code(f"{function}(m, {value}{arguments})", Kind.NUMBER)

    def _function(self, name: str, metered: dict[str, Any], known: dict[str, Any], scope: Scope) -> str:
        if name not in known and not scope.soft:
            raise NotCompilable
        variable = self.temporary()
        # Calling None fails, so only the chats that reach a function without a cost go to Jinja.
        self.functions[variable] = metered.get(name)
        return variable


def _dictionary(sources: dict[str, str]) -> str:
    return "{" + ", ".join(f"{key!r}: {source}" for key, source in sources.items()) + "}"


def _walk(tree: nodes.Node) -> list[nodes.Node]:
    found = [tree]
    for node in found:
        found += node.iter_child_nodes()
    return found
