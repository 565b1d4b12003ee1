"""tokmap verify --against URL: the same requests through a running engine and through tokmap's own routes."""

import asyncio
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import click

from tokmap import engines
from tokmap.cli.common import first_difference, say, texts
from tokmap.corpora.blocks import without_ending
from tokmap.engines.live import EngineServer
from tokmap.runtime.model import CompiledModel
from tokmap.server.api.call import Call, Headers, Reply, run
from tokmap.server.api.routes import TASKS
from tokmap.server.config.configuration import resolve
from tokmap.server.models.catalog import ANY_NAME, Catalog
from tokmap.verify.engine import checking
from tokmap.verify.engine.asking import Asker, CannotAsk, OwnReply, Question
from tokmap.verify.engine.link import Link, Response
from tokmap.verify.engine.requests import COMPLETION, Body, route_of
from tokmap.verify.engine.results import NoAnswer

_TIMEOUT_SECONDS = 120
_MOST_BYTES = 1 << 30
_NAME = "model"
_CONTEXT_IDS = 12
_NOT_BLANK = re.compile(r"\S")


def against_engine(
    file: str, url: str, requests_file: str | None, key: str | None, flags: dict[str, Any]
) -> None:
    async def verify() -> None:
        link = Link(url.rstrip("/").removesuffix("/v1"), key and key.strip())
        async with contextlib.aclosing(link):
            server = await _server(link)
            given = {"sources": f"{_NAME}={file}", "alias": ANY_NAME, **flags}
            if not flags.get("engine") and server.name != "vllm":
                say(f"Comparing as with --engine {server.name}, which is the engine at that URL")
                given["engine"] = server.name
            await _Comparison(link, server, given).run(requests_file)

    try:
        asyncio.run(verify())
    except NoAnswer as error:
        raise click.ClickException(f"no answer from {url}: {error}") from None


async def _server(link: Link) -> EngineServer:
    match await link.get("/v1/models"):
        case {"data": [{"owned_by": str(owner)}, *_]}:
            return engines.server_class(owner)()
    return engines.server_class(None)()


class _Comparison:
    def __init__(self, link: Link, server: EngineServer, flags: dict[str, Any]) -> None:
        self._settings = resolve(flags).settings
        self._models = Catalog(self._settings)
        self._model = self._models.find(None).for_engine
        self._asker = Asker(link, server, [], self._run_here)

    async def run(self, requests_file: str | None) -> None:
        compared = left_out = ids = 0
        for question in (
            checking.probes(self._model.info) if requests_file is None else _requests(requests_file)
        ):
            try:
                async for each in checking.compare(
                    question, _NAME, self._asker, _TIMEOUT_SECONDS, _MOST_BYTES
                ):
                    ids += self._judge(f"{question.name} ({each.asked.path})", each)
                compared += 1
            except CannotAsk as error:
                say(f"Not compared: the engine gives no ids for {question.name}: {error}")
                left_out += 1
        if not compared:
            raise click.ClickException(f"nothing in {requests_file or 'the built-in requests'} was compared")
        remark = f"; the engine gave none for {left_out:,} more" if left_out else ""
        click.echo(f"Same ids as the engine: {compared:,} requests, {ids:,} ids{remark}")

    async def _run_here(self, task: str, body: bytes, question: Question) -> Reply:
        return run(
            TASKS[task], Call(body, Headers(path_parameter=question.path), self._settings, self._models)
        )

    def _judge(self, place: str, compared: checking.Compared) -> int:
        (_, _, response, _), reply, ours, theirs, difference = compared
        if response.status == 400:
            raise CannotAsk(_reason(response))
        if not reply:
            raise click.ClickException(f"the engine answered {place} with {_reason(response)}")
        if not ours:
            raise click.ClickException(f"the engine answers {place}, but tokmap refuses it: {_reason(reply)}")
        if not difference:
            return sum(result.count for result in ours)
        if len(ours) != len(theirs):
            raise click.ClickException(f"{place} has {len(ours)} prompts, and the engine gave {len(theirs)}")
        for number, (our, their) in enumerate(zip(ours, theirs, strict=True), 1):
            if our.ids() != their.ids():
                where = f"prompt {number} of {place}" if len(ours) > 1 else place
                _show_difference(self._model, where, our.ids(), their.ids())
                raise click.ClickException("the ids differ from the engine's")
        advice = "--engine-model must be the engine's own --model"
        raise click.ClickException(f"the hashes of the pictures in {place} differ; {advice}")


def _reason(answer: Response | OwnReply) -> str:
    text = answer.body[:300].decode(errors="replace")
    return f"{answer.status} {text if text.isprintable() else repr(text)}"


def _requests(name: str) -> Iterator[Question]:
    """Request bodies in JSON, one after another or in a list. In any other file, a line is a prompt."""
    [text] = texts([name], by_line=False)
    # Any line counts: requests under a stray comment must not pass as plain prompts, their chats unchecked.
    if not re.search(r'^[ \t\[]*\{\s*"', text, re.MULTILINE):
        lines = enumerate(map(without_ending, re.findall(r".*\n|.+", text)), 1)
        yield from (
            _question(f"line {number}", COMPLETION, {"prompt": line}) for number, line in lines if line
        )
        return
    for number, request in enumerate(_json_values(name, text), 1):
        # A line of an OpenAI batch file has the request in `body`.
        body = request.get("body", request) if isinstance(request, dict) else None
        if not isinstance(body, dict) or not (path := route_of(body, request.get("url"))):
            fields = "neither `messages` nor `prompt` nor `input`"
            raise click.ClickException(f"request {number} of {name} has {fields}")
        yield _question(f"request {number}", path, body)


def _question(name: str, path: str, body: Body) -> Question:
    return Question(path, json.dumps(body).encode(), name, is_probe=True)


def _json_values(name: str, text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    end = 0
    while start := _NOT_BLANK.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise click.ClickException(f"{name} is not valid JSON: {error}") from None
        yield from value if isinstance(value, list) else [value]


def _show_difference(model: CompiledModel, place: str, ours: list[int], theirs: list[int]) -> None:
    def text(ids: list[int]) -> str:
        known = [token_id for token_id in ids if model.id_to_token(token_id) is not None]
        return repr(model.decode(known, skip_special_tokens=False))

    at = first_difference(ours, theirs)
    click.echo(
        f"First difference in {place}, at token {at}, after {text(ours[max(at - _CONTEXT_IDS, 0) : at])}"
    )
    for name, ids in ("tokmap", ours), ("engine", theirs):
        token = f"{ids[at]} {model.id_to_token(ids[at])!r}" if at < len(ids) else "no more tokens"
        click.echo(
            f"  {name}: {token}, reading {text(ids[at : at + _CONTEXT_IDS])} ({len(ids):,} ids in all)"
        )
