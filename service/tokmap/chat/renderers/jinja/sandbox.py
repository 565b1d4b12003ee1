"""The Jinja environment that transformers gives chat templates."""

import json
from datetime import datetime
from types import BuiltinMethodType
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tokmap.chat.renderers.jinja import shortcuts
from tokmap.chat.renderers.jinja.limits import MAX_PROMPT_CHARACTERS


class _GenerationTag(Extension):
    """{% generation %} marks the assistant's text for training. It changes no output, but opens a scope."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_body"), [], [], body).set_lineno(line)

    def _body(self, caller: Macro) -> str:
        return caller()


class _Namespace(Namespace):
    """Takes no name with a leading underscore, which Python's own protocols would look up."""

    # Names are ordinary attributes, which read several times faster than Jinja's.
    __getattribute__ = object.__getattribute__

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(name, str) and name.startswith("_"):
            raise SecurityError(f"a namespace cannot hold {name!r}: the name starts with an underscore")
        self.__dict__[name] = value

    def __repr__(self) -> str:
        return f"<Namespace {self.__dict__!r}>"


class _DictMaker:
    """Stands for `dict`, whose unbound methods would let a template change any dictionary."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)

    def fromkeys(self, *args: Any) -> dict[Any, Any]:
        return dict.fromkeys(*args)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(format: str) -> str:
    return datetime.now().strftime(format)


_DATA = frozenset({str, int, float, bool, list, dict, type(None)})
# What the full checks always allow on exactly these types. str.format is not here: the sandbox wraps it.
_HARMLESS_ATTRIBUTES: dict[type, frozenset[str]] = {
    str: frozenset({"startswith", "endswith", "split", "rsplit", "strip", "lstrip", "rstrip", "replace"}),
    dict: frozenset({"get", "items", "keys", "values"}),
}


class ChatEnvironment(ImmutableSandboxedEnvironment):
    """Each short cut answers cases whose outcome is known, and leaves the rest to Jinja's checks."""

    code_generator_class = shortcuts.InliningGenerator
    context_class = shortcuts.FlatContext
    intercepted_binops = frozenset({"*"})

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
        self.filters["tojson"] = _tojson
        self.globals.update(
            raise_exception=_raise_exception,
            strftime_now=_strftime_now,
            dict=_DictMaker(),
            namespace=_Namespace,
        )

    def compile_tree(self, tree: nodes.Template) -> Template:
        template = self.from_string(tree)
        template.root_render_func.__globals__.update(shortcuts.names_for(tree), namespace_type=_Namespace)
        return template

    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute in _HARMLESS_ATTRIBUTES.get(type(obj), ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(function)
        if kind is Macro:
            args = (context.eval_ctx, *args)
        elif kind is not BuiltinMethodType or type(function.__self__) not in _DATA:
            return super().call(context, function, *args, **kwargs)
        # Compiled templates pass these to every call, for the few functions that take the context.
        kwargs.pop("_loop_vars", None)
        kwargs.pop("_block_vars", None)
        return function(*args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for items, times in ((left, right), (right, left)):
            if isinstance(items, str | list | tuple) and isinstance(times, int):  # noqa: SIM102
                if len(items) * times > MAX_PROMPT_CHARACTERS:
                    raise SecurityError(f"a repetition is longer than {MAX_PROMPT_CHARACTERS:,} items")
        return super().call_binop(context, operator, left, right)
