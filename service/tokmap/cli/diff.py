"""tokmap diff"""

import codecs
from typing import Any, BinaryIO

import click
import msgspec

from tokmap.cli.common import show_warnings
from tokmap.cli.flags import flags_of
from tokmap.engines.requests.errors import ErrorReply
from tokmap.runtime.jobs.diffing import Difference
from tokmap.server.api.call import Call, Headers, run
from tokmap.server.api.routes import TASKS
from tokmap.server.config.configuration import resolve
from tokmap.server.config.settings import ModelSettings
from tokmap.server.models.catalog import ANY_NAME, Catalog


@click.command()
@click.argument("source")
@click.argument("a", metavar="A.json", type=click.File("rb"))
@click.argument("b", metavar="B.json", type=click.File("rb"))
@click.option(
    "--api",
    type=click.Choice(["chat", "messages", "responses"]),
    help="The API of both requests.  [default: the one whose fields each has]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the reply of POST /diff.")
def diff(source: str, a: BinaryIO, b: BinaryIO, api: str | None, as_json: bool, **flags: Any) -> None:
    """Tell where the prompts of two requests part, and so why a prefix cache missed.

    Each file is the body of a chat, Messages or Responses request. The flags that `serve` has too apply.
    """
    show_warnings()
    body = msgspec.json.encode({"a": _request(a), "b": _request(b), "api": api})
    settings = resolve({"sources": f"model={source}", "alias": ANY_NAME, **flags}).settings
    reply = run(TASKS["/diff"], Call(body, Headers(), settings, Catalog(settings)))
    names = {"a": click.format_filename(a.name), "b": click.format_filename(b.name)}
    if reply.status != 200:
        error = msgspec.json.decode(reply.body, type=ErrorReply).error
        name = names.get((error.param or "").partition(".")[0])
        raise click.ClickException(f"{name}: {error.message}" if name else error.message)
    if as_json:
        click.echo(reply.body)
        return
    found = msgspec.json.decode(reply.body, type=Difference)
    click.echo(f"Shared: {found.shared:,} tokens, ending in {found.before!r}")
    for name, side in zip(names.values(), (found.a, found.b), strict=True):
        where = f" in {side.place}" if side.place else ""
        rest = f"goes on{where} with {side.text!r}" if side.count > found.shared else "ends there"
        click.echo(f"{name} ({side.count:,} tokens) {rest}")
    click.echo(found.explanation)


# The command asks no running engine.
diff.params += [flag for flag in flags_of(ModelSettings) if flag.name not in ("engine_url", "engine_key")]


def _request(file: BinaryIO) -> msgspec.Raw:
    try:
        return msgspec.json.decode(file.read().removeprefix(codecs.BOM_UTF8), type=msgspec.Raw)
    except msgspec.DecodeError as error:
        raise click.ClickException(
            f"{click.format_filename(file.name)} is not JSON in UTF-8: {error}"
        ) from None
