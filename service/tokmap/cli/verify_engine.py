"""tokmap verify --against URL: the same requests through a running engine and through tokmap's own routes."""

import http.client
import json
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import click
import orjson

from tokmap.cli.common import first_difference, say, texts
from tokmap.corpora.blocks import without_ending
from tokmap.runtime.model import CompiledModel
from tokmap.server.api.call import Call, Headers, run
from tokmap.server.api.routes import TASKS
from tokmap.server.config.configuration import resolve
from tokmap.server.models.catalog import ANY_NAME, Catalog
from tokmap.verify.engine_requests import CHAT, COMPLETION, Body, built_in, route_of

_TIMEOUT_SECONDS = 120
_CONTEXT_IDS = 12
_INSTEAD = {CHAT: "/tokenize", COMPLETION: "/tokenize"}
_NOT_BLANK = re.compile(r"\S")


@dataclass
class _Answer:
    status: int
    body: bytes

    @property
    def reason(self) -> str:
        text = self.body[:300].decode(errors="replace")
        return f"{self.status} {text if text.isprintable() else repr(text)}"

    def prompts(self) -> list[list[int]]:
        reply = orjson.loads(self.body)
        results = reply if isinstance(reply, list) else [reply]
        return [list(map(int, result.get("token_ids") or result["tokens"])) for result in results]

    def picture_hashes(self) -> Any:
        reply = orjson.loads(self.body)
        features = reply.get("features") if isinstance(reply, dict) else None
        return features.get("mm_hashes") if isinstance(features, dict) else None


def against_engine(
    file: str, url: str, requests_file: str | None, key: str | None, chat_settings: dict[str, Any]
) -> None:
    settings = resolve({"sources": f"model={file}", "alias": ANY_NAME, **chat_settings}).settings
    models = Catalog(settings)
    model = models.find(None).for_engine
    url = url.rstrip("/").removesuffix("/v1")
    compared = refused = ids = 0
    for place, path, request in _built_in(model) if requests_file is None else _requests(requests_file):
        body = json.dumps(request).encode()
        theirs = _post(url + path, body, key)
        # `vllm serve` has the render routes only with --enable-scale-out.
        if theirs.status in (403, 404, 405) and b"NotFoundError" not in theirs.body and path in _INSTEAD:
            path = _INSTEAD[path]
            theirs = _post(url + path, body, key)
        if theirs.status == 400:
            say(f"Not compared: the engine refuses {place}: {theirs.reason}")
            refused += 1
            continue
        if theirs.status != 200:
            raise click.ClickException(f"{url}{path} answered {place} with {theirs.reason}")
        reply = run(*TASKS[path], Call(body, Headers(), settings, models))
        ids += _compare(model, f"{place} ({path})", _Answer(reply.status, reply.body), theirs)
        compared += 1
    if not compared:
        raise click.ClickException(f"nothing in {requests_file or 'the built-in requests'} was compared")
    remark = f"; the engine refused {refused:,} more" if refused else ""
    click.echo(f"Same ids as the engine: {compared:,} requests, {ids:,} ids{remark}")


def _built_in(model: CompiledModel) -> Iterator[tuple[str, str, Body]]:
    for place, body in built_in(sorted(set(model.info.roles.values()))):
        yield place, CHAT if "messages" in body else COMPLETION, body


def _requests(name: str) -> Iterator[tuple[str, str, Body]]:
    """Request bodies in JSON, one after another or in a list. In any other file, a line is a prompt."""
    [text] = texts([name], by_line=False)
    # Any line counts: requests under a stray comment must not pass as plain prompts, their chats unchecked.
    if not re.search(r'^[ \t\[]*\{\s*"', text, re.MULTILINE):
        lines = enumerate(map(without_ending, re.findall(r".*\n|.+", text)), 1)
        yield from ((f"line {number}", COMPLETION, {"prompt": line}) for number, line in lines if line)
        return
    for number, request in enumerate(_json_values(name, text), 1):
        # A line of an OpenAI batch file has the request in `body`.
        body = request.get("body", request) if isinstance(request, dict) else None
        if not isinstance(body, dict) or not (path := route_of(body, request.get("url"))):
            fields = "neither `messages` nor `prompt` nor `input`"
            raise click.ClickException(f"request {number} of {name} has {fields}")
        yield f"request {number}", path, body


def _json_values(name: str, text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    end = 0
    while start := _NOT_BLANK.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise click.ClickException(f"{name} is not valid JSON: {error}") from None
        yield from value if isinstance(value, list) else [value]


def _post(url: str, body: bytes, key: str | None) -> _Answer:
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        if key:
            request.add_unredirected_header("Authorization", f"Bearer {key.strip()}")
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            return _Answer(response.status, response.read())
    except urllib.error.HTTPError as error:
        return _Answer(error.code, error.read())
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise click.ClickException(f"no answer from {url}: {getattr(error, 'reason', error)}") from None


def _compare(model: CompiledModel, place: str, ours: _Answer, theirs: _Answer) -> int:
    if ours.status != 200:
        raise click.ClickException(f"the engine answers {place}, but tokmap refuses it: {ours.reason}")
    try:
        pairs = list(zip(ours.prompts(), theirs.prompts(), strict=True))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise click.ClickException(f"the answer to {place} is not vLLM's: {theirs.reason}") from None
    for number, (our_ids, their_ids) in enumerate(pairs, 1):
        if our_ids != their_ids:
            _show_difference(
                model, f"prompt {number} of {place}" if len(pairs) > 1 else place, our_ids, their_ids
            )
            raise click.ClickException("the ids differ from the engine's")
    if ours.picture_hashes() != theirs.picture_hashes():
        raise click.ClickException(
            f"the hashes of the pictures in {place} differ; --engine-model must be the engine's own --model"
        )
    return sum(len(ids) for ids, _ in pairs)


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
