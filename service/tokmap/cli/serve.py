"""`tokmap serve`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from tokmap.server.cpus import available_cpus
from tokmap.server.settings import Settings

_DEFAULTS = Settings()
_COUNT = click.IntRange(min=1)
_SECONDS = click.FloatRange(min=0, max=1e6, min_open=True)
_FILE = click.Path(exists=True, dir_okay=False)


class _Port(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        # Kubernetes sets TOKMAP_PORT=tcp://IP:PORT in every pod beside a Service named tokmap.
        value = super().resolve_envvar_value(ctx)
        return None if value and "://" in value else value


def _setting(flag: str, description: str, field: str = "", **options: Any) -> Callable[[Any], Any]:
    """A flag, its TOKMAP_* variable, and its default from Settings."""
    name = flag.removeprefix("--").replace("-", "_")
    options.setdefault("default", getattr(_DEFAULTS, field or name))
    options.setdefault("show_default", True)
    return click.option(flag, field or name, envvar=f"TOKMAP_{name.upper()}", help=description, **options)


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


@click.command()
@click.argument("sources", metavar="[NAME=]SOURCE...", nargs=-1, required=True, envvar="TOKMAP_SOURCES")
@_setting("--revision", "Branch, tag or commit of a Hub source.")
@_setting(
    "--alias",
    "Another name for a model; * stands for every unknown name. Repeatable.",
    "aliases",
    multiple=True,
    metavar="ALIAS[=NAME]",
)
@_setting("--host", "Address to listen on.")
@_setting("--port", "Port to listen on; 0 picks a free one.", type=click.IntRange(0, 65535), cls=_Port)
@_setting("--uds", "Listen on this Unix socket instead.", metavar="PATH")
@_setting(
    "--api-key", "Require this bearer key, except on /, /health, /ready and /metrics.", callback=_check_key
)
@_setting("--ssl-certfile", "Serve HTTPS with this certificate.", type=_FILE)
@_setting("--ssl-keyfile", "The certificate's private key.", type=_FILE)
@_setting("--workers", "Worker processes.", type=_COUNT, default=available_cpus, show_default="CPU limit")
@_setting(
    "--inline-below",
    "Answer smaller bodies in the front process; 0 sends all to the workers.",
    type=click.IntRange(min=0),
    metavar="BYTES",
)
@_setting("--max-body-bytes", "Largest request body.", type=_COUNT)
@_setting("--max-batch-size", "Most items in a batch.", type=_COUNT)
@_setting("--max-padded-tokens", "Most tokens in a padded batch.", type=_COUNT)
@_setting("--max-detailed-tokens", "Most tokens in a text whose tokens or offsets are returned.", type=_COUNT)
@_setting("--max-queue-requests", "Most requests waiting for or using a worker.", type=_COUNT)
@_setting("--max-queue-bytes", "Most bytes of requests and replies held at once.", type=_COUNT)
@_setting("--max-queue-wait", "Refuse a request that would wait more seconds for a worker.", type=_SECONDS)
@_setting("--deadline", "Seconds that a job may run, and that it may wait to.", type=_SECONDS)
@_setting("--client-timeout", "Seconds to send a request, and to read a reply.", type=_SECONDS)
@_setting("--keep-alive", "Seconds that an idle connection stays open.", type=_COUNT)
@_setting("--drain-delay", "Seconds to go on accepting requests after SIGTERM.", type=click.FloatRange(min=0))
@_setting(
    "--chat-template",
    "Use this template: a file, inline Jinja, or a stored template's name.",
    callback=_read_template,
)
@_setting(
    "--chat-template-content-format",
    "Give templates a message's content as a string or as parts.",
    type=click.Choice(["auto", "string", "openai"]),
)
@_setting(
    "--default-chat-template-kwargs",
    "Template variables that a request may override.",
    default="{}",
    callback=_read_object,
    metavar="JSON",
)
@_setting("--trust-request-chat-template", "Let requests bring their own template.", is_flag=True)
@_setting(
    "--exclude-tools-when-tool-choice-none",
    "Leave tools out of the prompt when tool_choice is none.",
    is_flag=True,
)
@_setting("--max-model-len", "Maximum length in tokens, in place of the model's.", type=_COUNT)
@_setting("--log-format", "Format of the log.", type=click.Choice(["text", "json"]))
@_setting(
    "--log-level",
    "debug adds a line for each request.",
    type=click.Choice(["debug", "info", "warning", "error"]),
)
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
