"""`tokmap serve`."""

from typing import Any

import click

from tokmap.cli.flags import flags_of
from tokmap.server.settings import Settings


@click.command(params=[*flags_of(Settings)])
@click.argument("sources", metavar="[NAME=]SOURCE...", nargs=-1, required=True, envvar="TOKMAP_SOURCES")
def serve(**flags: Any) -> None:
    """Serve tokenizers over HTTP.

    SOURCE is a .tok file, a model folder, a tokenizer file or a Hub id. Every flag is also an environment
    variable: --max-body-bytes is TOKMAP_MAX_BODY_BYTES, and the sources are TOKMAP_SOURCES.
    """
    from tokmap.server.http import startup

    settings = Settings(**flags)
    if settings.ssl_keyfile and not settings.ssl_certfile:
        raise click.UsageError("--ssl-keyfile needs --ssl-certfile")
    try:
        startup.serve(settings)
    except OSError as error:
        raise click.ClickException(f"cannot serve: {error}") from None
