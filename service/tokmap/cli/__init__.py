"""The `tokmap` command. Each subcommand is a module, imported only when it runs."""

import importlib
from typing import Any

import click

from tokmap.errors import TokmapError

_COMMANDS = ("compile", "serve", "encode", "decode", "chunk", "diff", "inspect", "verify", "export", "train")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f".{cmd_name}", __name__), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits quietly, as `| head` expects.
        except (TokmapError, OSError) as error:
            message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(error))
            raise click.ClickException(message) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tokmap", message="tokmap %(version)s")
def main() -> None:
    """Compile a tokenizer once, then serve it from a memory map.

    A SOURCE is a Hub id, a model folder, a tokenizer file, or a compiled .tok file.
    """
