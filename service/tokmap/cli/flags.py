"""The fields of the server's settings as command-line flags, each with its TOKMAP_* variable."""

import os
from typing import Any

import click
import msgspec
from msgspec import inspect

from tokmap.errors import InputError
from tokmap.server.config.configuration import size_in_bytes


class _Port(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        # Kubernetes sets TOKMAP_PORT=tcp://IP:PORT in every pod beside a Service named tokmap.
        value = super().resolve_envvar_value(ctx)
        return None if value and "://" in value else value


class _Key(click.Option):
    def value_from_envvar(self, ctx: click.Context) -> Any:
        # One key, spaces and all. An empty one is refused later, where click would take it for none.
        key = os.environ.get("TOKMAP_API_KEY")
        return None if key is None else [key]


class _Size(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return size_in_bytes(str(value))
        except InputError as error:
            self.fail(str(error), param, ctx)


_OPTIONS: dict[str, type[click.Option]] = {"port": _Port, "api_key": _Key}


def given(ctx: click.Context) -> dict[str, Any]:
    """What the command line or the environment sets, which wins over a config file."""
    return {
        name: value
        for name, value in ctx.params.items()
        if ctx.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT
    }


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
    options = {"default": default, "show_default": True}
    options |= _parsing(described.type) | (described.extra or {})
    if options.get("metavar") == "SIZE":
        options["type"] = _Size()
    return _OPTIONS.get(name, click.Option)(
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


def _read_object(_ctx: click.Context, _param: click.Parameter, value: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(value, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise click.BadParameter(f"not a JSON object: {error}") from None
