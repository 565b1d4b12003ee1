"""The functions and methods that a compiled template may call, each with its cost."""

import operator
import re
from typing import Any, NoReturn

from jinja2.sandbox import safe_range

from tokmap.chat.renderer import OverBudget
from tokmap.chat.renderers.jinja.compiled.meter import OBJECT, SLOT, Meter
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT, ChatNamespace

_DICT: Any = ENVIRONMENT.globals["dict"]
_STRFTIME_NOW: Any = ENVIRONMENT.globals["strftime_now"]

STRIPS = frozenset({"strip", "lstrip", "rstrip"})
_SPLITS = frozenset({"split", "rsplit", "splitlines"})
_SEARCHES = frozenset({"find", "rfind", "index", "rindex", "count", "startswith", "endswith"})
# These give a copy of the text, or at most a few times as much.
_COPIES = frozenset(
    {"lower", "upper", "title", "capitalize", "casefold", "swapcase", "removeprefix", "removesuffix"}
)
_PREDICATES = frozenset(name for name in dir(str) if name.startswith("is"))
# What can make a field of a format much longer than its value: a large or computed width, or a look-up.
_WIDE_PERCENT = re.compile(r"\d{3}|\*")
_WIDE_BRACES = re.compile(r"\d{3}|\{[^}]{0,64}[.\[{]|\{[^}]{65}")
# The longest that a number or padding makes a field: 1e308 with 99 decimals.
_FIELD = 512


class Refused(Exception):
    """The template's own raise_exception(), with nothing before it that Jinja would fail on."""


def refuse(meter: Meter, callee: Any, message: Any) -> NoReturn:
    meter.finish()
    if callee is ENVIRONMENT.globals["raise_exception"] and type(message) is str:
        raise Refused(message)
    raise OverBudget


def function(meter: Meter, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if callee is safe_range:
        # Large integers would make its items slow to compute.
        if max(map(abs, args)) >> 62:
            raise OverBudget
        numbers = safe_range(*args, **kwargs)
        meter.afford(SLOT * len(numbers))
        return numbers
    if callee is ChatNamespace or callee is _DICT:
        # Pairs could have keys that are chosen to collide.
        if args and type(args[0]) is not dict:
            raise OverBudget
        meter.charge(OBJECT * (1 + len(kwargs) + sum(map(len, args))))
        meter.shared |= callee is _DICT
        return callee(*args, **kwargs)
    if callee is _STRFTIME_NOW:
        (pattern,) = args or kwargs.values()
        if len(pattern) > 256 or _WIDE_PERCENT.search(pattern):
            raise OverBudget
        return meter.made(callee(*args, **kwargs))
    raise OverBudget


def namespace(meter: Meter, callee: Any, values: dict[str, Any]) -> ChatNamespace:
    """`namespace(...)` with keywords, of which none starts with an underscore."""
    if callee is not ChatNamespace:
        raise OverBudget
    meter.charge(OBJECT * (1 + len(values)))
    made = object.__new__(ChatNamespace)
    made.__dict__ = values
    return made


def strip(meter: Meter, text: Any, name: str, characters: Any = None) -> Any:
    if type(text) is not str:
        raise OverBudget
    if characters is not None:
        meter.search(text, characters)
    stripped = getattr(text, name)(characters)
    meter.charge(0 if stripped is text else len(stripped))
    return stripped


def replace(meter: Meter, text: str, old: str, new: str, count: int = -1, /) -> str:
    meter.search(text, old)
    found = text.count(old)
    meter.charge(len(text) + len(new) * (found if count < 0 else min(found, count)))
    return text.replace(old, new, count)


def join(meter: Meter, separator: str, items: list[str]) -> str:
    meter.charge(sum(map(len, items)) + (len(separator) + SLOT) * len(items))
    return separator.join(items)


def remainder(meter: Meter, left: Any, right: Any) -> Any:
    if type(left) is not str:
        return meter.arithmetic(operator.mod, left, right)
    if _WIDE_PERCENT.search(left):
        raise OverBudget
    meter.afford(left.count("%") * (_FIELD + meter.weight(right)))
    return meter.made(left % right)


def method(meter: Meter, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    kind = type(owner)
    if kind is str:
        return _string_method(meter, owner, name, args, kwargs)
    if kind is dict and name in ("get", "items", "keys", "values"):
        if args:
            meter.operand(args[0])
        return getattr(owner, name)(*args, **kwargs)
    if (kind is list or kind is tuple) and name in ("index", "count"):
        return getattr(meter.operand(owner), name)(*map(meter.operand, args), **kwargs)
    raise OverBudget


def _string_method(meter: Meter, text: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    needle: Any = args[0] if args else kwargs.get("sep")
    if name in _SPLITS:
        meter.search(text, needle)
        if OBJECT * len(text) > meter.left:
            # At worst a part is one character and its separator.
            by_needle = needle and name != "splitlines"
            meter.afford(OBJECT * text.count(needle) if by_needle else SLOT * len(text))
        parts = getattr(text, name)(*args, **kwargs)
        meter.charge(OBJECT * len(parts) + (len(text) if len(parts) > 1 or not needle else 0))
        return parts
    if name in _SEARCHES or name in _PREDICATES:
        meter.search(text, meter.operand(needle))
        return getattr(text, name)(*args, **kwargs)
    if name in _COPIES or name in ("partition", "rpartition"):
        meter.search(text, needle)
        meter.charge(len(text))
        return getattr(text, name)(*args, **kwargs)
    if name == "replace":
        return replace(meter, text, *args, **kwargs)
    if name == "join" and len(args) == 1 and not kwargs:
        meter.afford(SLOT * len(needle) if isinstance(needle, str) else 0)
        return join(meter, text, list(args[0]))
    if name in ("center", "ljust", "rjust", "zfill"):
        meter.charge(max(args[0], len(text)))
        return getattr(text, name)(*args, **kwargs)
    if name == "format":
        meter.afford(text.count("{") * (_FIELD + meter.weight((args, kwargs))))
        if not _WIDE_BRACES.search(text):
            return meter.made(ENVIRONMENT.getattr(text, name)(*args, **kwargs))
    raise OverBudget
