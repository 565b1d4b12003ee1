"""python -m scripts.write_docs: writes the docs' tables of flags and routes from the code.

Each table stands between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import re
from pathlib import Path

import click

from tokmap.cli import main
from tokmap.server.api.routes import ROUTES
from tokmap.server.config.settings import ModelSettings

DOCS = Path(__file__).parents[1] / "docs"
_TABLE = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(heads, rows):
    cells = [[cell.replace("|", r"\|").replace(" * ", " `*` ") for cell in row] for row in (heads, *rows)]
    lines = [f"| {' | '.join(row)} |\n" for row in cells]
    return "".join([lines[0], "|---" * len(heads) + "|\n", *lines[1:]])


def _value(option):
    if option.is_flag:
        return ""
    if isinstance(option.type, click.Choice):
        return " " + "|".join(option.type.choices)
    is_number = isinstance(option.type, click.IntRange | click.FloatRange)
    return " " + (option.metavar or ("N" if is_number else option.type.name.upper()))


def _row(option, context):
    meaning = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", option.help)
    default = option.get_help_extra(context).get("default", "{}").strip("()")
    if default != "{}":
        meaning += f" Default: {default}."
    names = ", ".join([*option.opts, *option.secondary_opts])
    return f"`{names}{_value(option)}`", re.sub(r"--[a-z][\w-]*", r"`\g<0>`", meaning)


def _flags(name):
    """A command's flags. Those for a model, which several commands share, are a table of their own."""
    command = main.get_command(None, "serve" if name == "model" else name)
    options = [each for each in command.params if isinstance(each, click.Option)]
    shares_them = any(each.name == "tokenizer_mode" for each in options)
    for_models = ModelSettings.__struct_fields__ if shares_them else ("revision",)
    context = click.Context(command)
    rows = [_row(each, context) for each in options if (each.name in for_models) == (name == "model")]
    return _table(["Flag", "Meaning"], rows)


def _generate(name):
    if name == "routes":
        return _table(["Route", "Does"], [(f"{each.method} `{each.path}`", each.summary) for each in ROUTES])
    return _flags(name.removesuffix(" flags"))


def refreshed(text):
    return _TABLE.sub(lambda found: found[1] + _generate(found[2]) + found[3], text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
