"""A Jinja sandbox whose string operations keep track of which characters came from the request."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jinja2
from jinja2 import Undefined, nodes
from jinja2.runtime import Context
from markupsafe import Markup, escape

from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT, ChatEnvironment
from tokmap.chat.renderers.jinja.untrusted.strings import bare, concatenate, mask_of, masked, through, typed
from tokmap.errors import UnsupportedError

# These hand on the very strings that they are given, or make none.
_SELECTING_FILTERS = frozenset(
    {
        *("abs", "attr", "batch", "count", "d", "default", "dictsort", "first", "groupby", "items", "last"),
        *("length", "list", "map", "max", "min", "random", "reject", "rejectattr", "reverse", "select"),
        *("selectattr", "slice", "sort", "sum", "unique"),
    }
)
_STRIPS = frozenset({"strip", "lstrip", "rstrip", "removeprefix", "removesuffix"})
_SPLITS = frozenset({"split", "rsplit", "splitlines", "partition", "rpartition"})


def _text(value: Any) -> str:
    if isinstance(value, str | Undefined | int | float | None):
        return str(value)
    # What else shows in an object's text is not known.
    return through(str, value) if isinstance(value, Iterable | jinja2.utils.Namespace) else typed(str(value))


def _soft_text(value: Any) -> str:
    return value if isinstance(value, str) else _text(value)


def _as_markup(text: str) -> str:
    return masked(Markup(bare(text)), mask_of(text))


def _joined(separator: str, items: Iterable[str]) -> str:
    is_markup = isinstance(separator, Markup)
    pieces = [piece for item in items for piece in (separator, _escaped(item) if is_markup else item)]
    joined = concatenate(pieces[1:])
    return _as_markup(joined) if is_markup else joined


def _escaped(text: Any) -> str:
    if isinstance(text, Markup):
        return text
    text = _text(text)
    for character in "&<>'\"":
        text = _replaced(text, character, str(escape(character)))
    return _as_markup(text)


def _replaced(text: str, old: str, new: str, count: int = -1) -> str:
    if not old:
        return through(str.replace, text, old, new, count)  # type: ignore[no-any-return]
    return _joined(new, _method(text, "split", old, count))


def _method(text: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "join" and len(args) == 1 and not kwargs:
        return _joined(text, args[0])
    if name == "replace" and not kwargs and not isinstance(text, Markup):
        # The call is for its checks of the arguments.
        "".replace(*args)
        return _replaced(text, str(args[0]), str(args[1]), *args[2:])
    if name not in _STRIPS and name not in _SPLITS:
        return through(
            lambda owner, /, *a, **k: ENVIRONMENT.getattr(owner, name)(*a, **k), text, *args, **kwargs
        )

    plain, mask = bare(text), mask_of(text)
    result = getattr(plain, name)(*args, **kwargs)
    if name in _STRIPS:
        start = len(plain) - len(result) if name == "removeprefix" else plain.find(result)
        return masked(result, mask[start : start + len(result)])
    separator = (args[0] if args else kwargs.get("sep")) if name.endswith("split") else None
    parts, start = [], 0
    for part in result:
        start = plain.find(part, start)
        parts.append(masked(bare(part), mask[start : start + len(part)]))
        start += len(part) + len(separator or "")
    return type(result)(parts)


def _join(value: Any, d: Any = "", attribute: Any = None) -> str:
    if attribute is not None:
        value = map(jinja2.filters.make_attrgetter(ENVIRONMENT, attribute), value)
    return _joined(_text(d), map(_text, value))


def _replace(s: Any, old: Any, new: Any, count: Any = None) -> str:
    return _replaced(_text(s), _text(old), _text(new), -1 if count is None else count)


def _followed(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def followed(*args: Any, **kwargs: Any) -> Any:
        return through(function, *(list(it) if isinstance(it, Iterator) else it for it in args), **kwargs)

    return followed


class _UntrustedEnvironment(ChatEnvironment):
    intercepted_binops = frozenset({"+", "*", "%"})
    concat = staticmethod(concatenate)

    def __init__(self) -> None:
        super().__init__()
        self.finalize = _text
        self.globals["strftime_now"] = _followed(self.globals["strftime_now"])  # type: ignore[arg-type]
        for name in self.filters.keys() - _SELECTING_FILTERS:
            self.filters[name] = _followed(self.filters[name])
        self.filters.update(
            e=_escaped,
            escape=_escaped,
            join=_join,
            replace=_replace,
            safe=lambda value: _as_markup(_text(value)),
            string=_soft_text,
            trim=lambda value, chars=None: _method(_soft_text(value), "strip", chars),
        )

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if super().wrap_str_format(value) is None:
            return None
        return functools.partial(_method, value.__self__, value.__name__)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner = getattr(function, "__self__", None)
        if isinstance(owner, str):
            function = functools.partial(_method, owner, function.__name__)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, symbol: str, left: Any, right: Any) -> Any:
        if symbol == "%":
            return through(operator.mod, left, right)
        if symbol == "+" and isinstance(left, str) and isinstance(right, str):
            is_markup = isinstance(left, Markup) or isinstance(right, Markup)
            return _joined(Markup() if is_markup else "", (left, right))
        if symbol == "*" and isinstance(right, str):
            left, right = right, left
        if symbol == "*" and isinstance(left, str):
            return masked(super().call_binop(context, symbol, bare(left), right), mask_of(left) * right)
        return super().call_binop(context, symbol, left, right)


_ENVIRONMENT = _UntrustedEnvironment()


def compile_untrusted(source: str) -> jinja2.Template:
    tree = _ENVIRONMENT.parse(source)
    if tree.find(nodes.EvalContextModifier):
        raise UnsupportedError("parse_special_tokens cannot be false for a chat template with autoescape")
    template = _ENVIRONMENT.from_string(tree)
    # Jinja has no hook for `~`.
    template.root_render_func.__globals__["str_join"] = lambda values: concatenate(map(_text, values))
    return template
