"""Changes a JSON Schema as Rust's serde_json does, since the Harmony library reads schemas with it."""

import json
import math
from decimal import Decimal
from typing import Any

from tokmap.errors import InputError

# Its parser stops at 128 levels, and the conversation around a schema takes the rest.
MAX_DEPTH = 118
_MAX_SIGNIFICAND = 2**64 - 1


def check_readable(schema: dict[str, Any]) -> None:
    level: list[Any] = [schema]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise InputError(f"a tool's parameters are nested more than {MAX_DEPTH} deep", "tools")


def text(value: object) -> str:
    pieces: list[str] = []
    _write(value, pieces)
    return "".join(pieces)


def _write(value: object, out: list[str]) -> None:
    if isinstance(value, dict):
        out.append("{")
        for index, (key, item) in enumerate(value.items()):
            out += "," if index else "", json.encoder.encode_basestring(str(key)), ":"
            _write(item, out)
        out.append("}")
    elif isinstance(value, list | tuple):
        out.append("[")
        for index, item in enumerate(value):
            out.append("," if index else "")
            _write(item, out)
        out.append("]")
    elif isinstance(value, float) or (isinstance(value, int) and not -(2**63) <= value <= _MAX_SIGNIFICAND):
        out.append(_spelled(_reread(value)))
    elif isinstance(value, str):
        out.append(json.encoder.encode_basestring(value))
    else:
        out.append(json.dumps(value))


def _reread(number: float) -> float:
    """The parser scales the digits by a power of ten in floating point, so one number in ten changes."""
    negative, digits, exponent = Decimal(repr(number)).as_tuple()
    if isinstance(exponent, int) and len(digits) + exponent <= 309:
        kept = 20 if int("".join(map(str, digits[:20]))) <= _MAX_SIGNIFICAND else 19
        exponent += len(digits[kept:])
        result = float("".join(map(str, digits[:kept])))
        if exponent < -308:
            result, exponent = result / 1e308, exponent + 308
        scale = float(f"1e{abs(exponent)}")
        result = result * scale if exponent >= 0 else result / scale
        if math.isfinite(result):
            return -result if negative else result
    raise InputError("a default in a tool's parameters is not a finite number", "tools")


def _spelled(number: float) -> str:
    digits, _, exponent = repr(number).partition("e")
    if not exponent:
        return digits
    return f"{Decimal(repr(number)):f}" if exponent == "-05" else f"{digits}e{int(exponent):+}"
