"""`tokmap serve`."""

from typing import Any

import click

from tokmap.cli.flags import flags_of, given
from tokmap.server.config.settings import Settings


@click.command(params=[*flags_of(Settings)])
@click.argument("sources", metavar="[NAME=]SOURCE...", nargs=-1, envvar="TOKMAP_SOURCES")
@click.option(
    "--check", is_flag=True, help="Load all that a start would, report, and exit without listening."
)
@click.pass_context
def serve(ctx: click.Context, /, check: bool, **flags: Any) -> None:
    """Serve tokenizers over HTTP.

    SOURCE is a .tok file, a model folder, a tokenizer file or a Hub id. Every flag is also an environment
    variable: --max-body-bytes is TOKMAP_MAX_BODY_BYTES, and the sources are TOKMAP_SOURCES. A SIZE is bytes,
    or a number with a unit: 500MB, 2GiB.
    """
    from tokmap.server.http import startup

    if not (flags["sources"] or flags["config"] or flags["engine_url"]):
        raise click.UsageError("Give a SOURCE, --config FILE or --engine-url URL.")
    try:
        startup.serve({name: value for name, value in given(ctx).items() if name in flags}, only_check=check)
    except OSError as error:
        raise click.ClickException(f"cannot serve: {error}") from None
