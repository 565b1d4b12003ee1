"""The fields of the server's settings as command-line flags, each with its TOKMAP_* variable."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import inspect


class _Port(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        # Kubernetes sets TOKMAP_PORT=tcp://IP:PORT in every pod beside a Service named tokmap.
        value = super().resolve_envvar_value(ctx)
        return None if value and "://" in value else value


def flags_of(settings: type[msgspec.Struct]) -> list[click.Option]:
    described = inspect.type_info(settings)
    assert isinstance(described, inspect.StructType)
    defaults = settings()
    return [
        _option(field.name, field.type, getattr(defaults, field.name))
        for field in described.fields
        if isinstance(field.type, inspect.Metadata)
    ]


def _option(name: str, described: inspect.Metadata, default: object) -> click.Option:
    options = {"default": default, "show_default": True, "callback": _CALLBACKS.get(name)}
    options |= _parsing(described.type) | (described.extra or {})
    return (_Port if name == "port" else click.Option)(
        [f"--{name.replace('_', '-')}"],
        envvar=f"TOKMAP_{name.upper()}",
        help=(described.extra_json_schema or {})["description"],
        **options,  # type: ignore[arg-type]
    )


def _parsing(kind: inspect.Type) -> dict[str, Any]:
    match kind:
        case inspect.UnionType(types=(first, *_)):
            return _parsing(first)
        case inspect.BoolType():
            return {"is_flag": True}
        case inspect.IntType():
            return {"type": click.IntRange(kind.ge, kind.le)}
        case inspect.FloatType():
            return {"type": click.FloatRange(kind.ge or kind.gt or 0, kind.le, min_open=kind.gt is not None)}
        case inspect.LiteralType():
            return {"type": click.Choice([*map(str, kind.values)])}
        case inspect.VarTupleType():
            return {"multiple": True}
        case inspect.DictType():
            return {"default": "{}", "callback": _read_object}
    return {}


def _read_template(_ctx: click.Context, _param: click.Parameter, value: str | None) -> str | None:
    # Unlike Path's, this test is false for inline Jinja that is too long to be a path.
    if value is None or not os.path.isfile(value):  # noqa: PTH113
        return value
    try:
        return Path(value).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise click.BadParameter(f"cannot read {value} as UTF-8 text: {error}") from None


def _read_object(_ctx: click.Context, _param: click.Parameter, value: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(value, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise click.BadParameter(f"not a JSON object: {error}") from None


def _check_key(_ctx: click.Context, _param: click.Parameter, value: str | None) -> str | None:
    # A secret read from a file often ends in a newline. An empty one must not leave the server open.
    given = os.environ.get("TOKMAP_API_KEY") if value is None else value
    if given is not None and not given.strip():
        raise click.BadParameter("the key is empty")
    return value and value.strip()


_CALLBACKS: dict[str, Callable[..., Any]] = {"chat_template": _read_template, "api_key": _check_key}
