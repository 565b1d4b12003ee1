"""The filters and tests that a compiled template may use, each with its cost."""

import functools
import json
import operator
from collections.abc import Callable
from typing import Any

from jinja2 import Undefined
from markupsafe import Markup

from tokmap._kernels import write_json
from tokmap.chat.renderer import OverBudget
from tokmap.chat.renderers.jinja.compiled import calls
from tokmap.chat.renderers.jinja.compiled.meter import MAX_BITS, OBJECT, SLOT, Meter
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT

Metered = Callable[..., Any]

_JINJA: dict[str, Any] = ENVIRONMENT.filters
_JINJA_TESTS: dict[str, Any] = ENVIRONMENT.tests
_JSON = json.JSONEncoder(ensure_ascii=False).encode
# A lazy filter's generators. It also keeps a chain of them short enough to be freed recursively.
_GENERATORS = 1024
MAKE_MARKUP = frozenset({"safe", "e", "escape", "forceescape"})


class _Host:
    """Stands for the environment and the context in Jinja's filters, to meter what they call back."""

    undefined = Undefined
    is_async = False

    def __init__(self, meter: Meter, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._meter = meter
        # Any argument may be a name to look up, or a path to split.
        meter.charge(_GENERATORS + SLOT * meter.weight((args, kwargs)))

    def getitem(self, owner: Any, key: Any) -> Any:
        return self._meter.getitem(owner, self._meter.operand(key))

    @property
    def environment(self) -> "_Host":
        return self

    def call_filter(self, name: str, value: Any, args: Any, kwargs: Any, context: Any) -> Any:
        # The compiler decides from a template's text whether it can meet Markup.
        if name in MAKE_MARKUP:
            raise OverBudget
        self._meter.charge(OBJECT)
        return FILTERS[name](self._meter, value, *args, **kwargs)

    def call_test(self, name: str, value: Any, args: Any, kwargs: Any, context: Any) -> Any:
        return TESTS[name](self._meter, value, *args, **kwargs)


def _soft_text(meter: Meter, value: Any) -> str:
    return value if isinstance(value, str) else meter.text(value)


def _constant(function: Metered, meter: Meter, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _end(function: Metered, meter: Meter, items: Any) -> Any:
    return function(ENVIRONMENT, items)


def _copy(function: Metered, meter: Meter, value: Any) -> Any:
    return meter.made(function(_soft_text(meter, value)))


def _scan(function: Metered, meter: Meter, value: Any) -> Any:
    return function(meter.operand(_soft_text(meter, value)))


def _number(function: Metered, meter: Meter, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(value, str) and len(value) > MAX_BITS // 8:
        raise OverBudget
    # Python quotes the value in the error that these filters swallow.
    meter.operand(value)
    return function(value, *args, **kwargs)


def _items(meter: Meter, value: Any) -> Any:
    """For a filter that reads all of `value`. An empty or false one is treated apart by some."""
    if isinstance(value, str):
        meter.afford(OBJECT * len(value))
    return meter.paced(value) if value else value


def _lazy(function: Metered, meter: Meter, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    # One default can stand for many items.
    meter.shared |= function is _JINJA["map"]
    return function(_Host(meter, args, kwargs), _items(meter, value), *args, **kwargs)


def _list(meter: Meter, value: Any) -> list[Any]:
    if type(value) is list:
        return meter.made(value.copy())  # type: ignore[no-any-return]
    items = list(_items(meter, value))
    meter.charge(OBJECT * len(items))
    return items


def _ordered(function: Metered, meter: Meter, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    items = _list(meter, value)
    # Each attribute in the list is a key to make and compare.
    keys = 1 + sum(each.count(",") for each in (*args, *kwargs.values()) if isinstance(each, str))
    meter.afford(keys * meter.weight(items))
    meter.charge(keys * OBJECT * len(items))
    return function(_Host(meter, args, kwargs), meter.paced(items), *args, **kwargs)


def _unique(meter: Meter, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    def kept(item: Any) -> Any:
        meter.charge(OBJECT + meter.weight(item))
        return item

    return _JINJA["unique"](_Host(meter, args, kwargs), map(kept, value), *args, **kwargs)


def _dictsort(meter: Meter, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(value) is not dict:
        raise OverBudget
    by_value = "value" in args or kwargs.get("by") == "value"
    meter.afford(meter.weight(value if by_value else value.keys()))
    meter.charge(OBJECT * len(value))
    return _JINJA["dictsort"](value, *args, **kwargs)


def _attributes(meter: Meter, value: Any, attribute: Any) -> Any:
    if attribute is None:
        return _items(meter, value)
    return FILTERS["map"](meter, _list(meter, value), attribute=attribute)


def _sum(meter: Meter, iterable: Any, attribute: Any = None, start: Any = 0) -> Any:
    items = _list(meter, _attributes(meter, iterable, attribute))
    # Python adds floats more exactly than one by one, and lists in quadratic time.
    if isinstance(start, list | tuple):
        return functools.reduce(meter.add, items, start)
    return sum(meter.paced(items), start)


def _join(meter: Meter, value: Any, d: Any = "", attribute: Any = None) -> str:
    return calls.join(meter, meter.text(d), list(map(meter.text, _attributes(meter, value, attribute))))


def _reverse(meter: Meter, value: Any) -> Any:
    reverse = _JINJA["reverse"](value)
    return meter.made(reverse) if isinstance(reverse, str | list) else reverse


def _trim(meter: Meter, value: Any, chars: Any = None) -> Any:
    if type(value) is Markup and chars is None:
        return meter.made(value.strip())
    return calls.strip(meter, value if type(value) is str else _soft_text(meter, value), "strip", chars)


def _replace(meter: Meter, s: Any, old: Any, new: Any, count: Any = None) -> str:
    return calls.replace(
        meter, meter.text(s), meter.text(old), meter.text(new), -1 if count is None else count
    )


def _indent(meter: Meter, s: Any, width: Any = 4, first: Any = False, blank: Any = False) -> Any:
    lines = len(calls.method(meter, s, "splitlines"))
    meter.charge(len(s) + (lines + 1) * (len(width) if isinstance(width, str) else max(width, 0)))
    return _JINJA["indent"](s, width, first, blank)


def _default(meter: Meter, value: Any, default_value: Any = "", boolean: Any = False) -> Any:
    return default_value if type(value) is Undefined or (boolean and not value) else value


def _title(meter: Meter, value: Any) -> Any:
    text = _soft_text(meter, value)
    meter.charge(OBJECT * len(text))
    return _JINJA["title"](text)


def _center(meter: Meter, value: Any, width: Any = 80) -> Any:
    return calls.method(meter, _soft_text(meter, value), "center", width)


def _format(meter: Meter, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args and kwargs:
        raise OverBudget
    return calls.remainder(meter, _soft_text(meter, value), kwargs or args)


def _tojson(
    meter: Meter,
    value: Any,
    ensure_ascii: Any = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: Any = False,
) -> Any:
    if indent is None and separators is None and not ensure_ascii and not sort_keys:
        return meter.made(write_json(value, meter.left) or _JSON(meter.operand(value)))
    width = len(indent) if isinstance(indent, str) else max(indent or 0, 0)
    if separators is not None:
        width += sum(map(len, separators[:3]))
    meter.afford(width + meter.weight(value, width))
    return meter.made(_JINJA["tojson"](value, ensure_ascii, indent, separators, sort_keys))


def _each(guard: Metered, functions: dict[str, Any], names: str) -> dict[str, Metered]:
    return {name: functools.partial(guard, functions[name]) for name in names.split()}


FILTERS: dict[str, Metered] = {
    **_each(_constant, _JINJA, "abs count items length"),
    **_each(_end, _JINJA, "first last"),
    **_each(_copy, _JINJA, "capitalize e escape forceescape lower safe upper"),
    **_each(_number, _JINJA, "float int"),
    **_each(_lazy, _JINJA, "map reject rejectattr select selectattr"),
    **_each(_ordered, _JINJA, "max min sort"),
    "center": _center,
    "d": _default,
    "default": _default,
    "dictsort": _dictsort,
    "format": _format,
    "indent": _indent,
    "join": _join,
    "list": _list,
    "replace": _replace,
    "reverse": _reverse,
    "string": _soft_text,
    "sum": _sum,
    "title": _title,
    "tojson": _tojson,
    "trim": _trim,
    "unique": _unique,
}


def _compare(function: Metered, meter: Meter, left: Any, right: Any) -> Any:
    return function(meter.operand(left), meter.operand(right))


def _same(meter: Meter, value: Any, other: Any) -> bool:
    # Which other equal values are one object is an accident of the compiler.
    if other is not None and type(other) is not bool:
        raise OverBudget
    return value is other


TESTS: dict[str, Metered] = {
    **_each(_constant, _JINJA_TESTS, "boolean defined false float integer iterable mapping none number"),
    **_each(_constant, _JINJA_TESTS, "callable escaped sequence string true undefined"),
    **_each(_compare, _JINJA_TESTS, "== != < <= > >= eq equalto ne lt lessthan le gt greaterthan ge"),
    **_each(_scan, _JINJA_TESTS, "lower upper"),
    "divisibleby": lambda meter, value, num: meter.arithmetic(operator.mod, value, num) == 0,
    "even": lambda meter, value: meter.arithmetic(operator.mod, value, 2) == 0,
    "odd": lambda meter, value: meter.arithmetic(operator.mod, value, 2) == 1,
    "in": Meter.contains,
    "sameas": _same,
}
