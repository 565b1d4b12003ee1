"""tokmap inspect"""

import shutil
import sys
from contextlib import suppress
from typing import Any

import click
import orjson

from tokmap.cli.common import engine_ids, open_source, printable, revision_option
from tokmap.errors import UnsupportedError
from tokmap.runtime.model import CompiledModel
from tokmap.sources.locate import scratch
from tokmap.spec import Step


@click.command()
@click.argument("source")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the sections' sizes too.")
@revision_option
def inspect(source: str, as_json: bool, revision: str | None) -> None:
    """Describe SOURCE, or with - the file on standard input."""
    if source == "-":
        copy = scratch.folder() / "standard input"
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        source = str(copy)
    facts = _facts(open_source(source, revision))
    if as_json:
        click.echo(orjson.dumps(facts, option=orjson.OPT_INDENT_2))
        return
    del facts["sections"]
    if not facts["broken_templates"]:
        del facts["broken_templates"]
    width = max(map(len, facts))
    for name, value in facts.items():
        click.echo(f"{name.replace('_', ' '):{width}}  {_plain(value)}")


def _facts(model: CompiledModel) -> dict[str, Any]:
    from tokmap.engines.options import ChatOptions
    from tokmap.runtime.chats.setup import Setup

    spec, pipelines = model.read_spec(), [model]
    with suppress(UnsupportedError):
        pipelines.append(model.engine_pipeline)
    return {
        "path": click.format_filename(model.file.path),
        "digest": model.digest,
        "source_format": spec.info.source_format,
        "source_digest": spec.info.source_digest,
        "max_length": spec.info.max_length,
        "roles": spec.info.roles,
        "chat_templates": list(spec.info.chat_templates),
        "broken_templates": model.broken_templates(),
        "chat_renderer": Setup(model, ChatOptions()).engine.describe(),
        "tokenizer_class": spec.info.engine.tokenizer_class,
        "engine_ids": engine_ids(model),
        "normalizers": _names(spec.normalizers),
        "pre_tokenizers": _names(spec.pre_tokenizers),
        "post_processors": _names(spec.post_processors),
        "decoders": _names(spec.decoders or []),
        **model.describe(),
        "uses_regex": any(pipeline.kernels.uses_regex for pipeline in pipelines),
    }


def _names(steps: list[Step]) -> list[str]:
    return [step["type"] for step in steps]


def _plain(value: object) -> str:
    if value is None or value in ([], {}):
        return "none"
    if isinstance(value, dict):
        return ", ".join(f"{_plain(key)} {_plain(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    return printable(value)
