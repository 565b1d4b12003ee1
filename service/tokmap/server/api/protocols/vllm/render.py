"""vLLM's render routes, which take a whole OpenAI request and give the ids that the engine would run."""

from random import getrandbits
from typing import Any

import msgspec

from tokmap import _kernels
from tokmap.engines.engine import Api, Request
from tokmap.engines.requests.render import RenderChat, RenderCompletion, RenderFields, RenderOptions
from tokmap.engines.vllm.schemas import Features, Rendered, SamplingParams
from tokmap.runtime.chats import cutting
from tokmap.runtime.costs import rates
from tokmap.server.api import limits, parsing, parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.models.catalog import Model
from tokmap.spec import Ids

_MAX_PROMPTS = 1024
# Of one result, besides its ids and what it copies from the request.
_RESULT_BYTES = 300
# No JSON has this byte, so it marks the place of the ids.
_IDS_HERE: Any = msgspec.Raw(b"\0")
_write = msgspec.json.Encoder().encode


def chat(call: Call, fields: dict[str, Any] | None = None) -> Reply:
    request = parsing.as_engine(call, RenderChat, fields)
    return render_chat(call, call.model(request.model), "chat", request, request)


def render_chat(
    call: Call, model: Model, api: Api, request: Request, options: RenderOptions, request_id: str = ""
) -> Reply:
    """The reply of the chat render route, which the other APIs' share."""
    return reply(
        call, model, api, options, [cutting.chat(call.steps(model), api, request, options)], request_id
    )


def completion(call: Call) -> Reply:
    """The ids that a vLLM engine would run for a completion request"""
    request = parsing.as_engine(call, RenderCompletion)
    model, most = call.model(request.model), min(_MAX_PROMPTS, call.settings.max_batch_size)
    return reply(call, model, None, request, cutting.completion(call.steps(model), request, most))


def reply(
    call: Call,
    model: Model,
    api: Api | None,
    request: RenderFields,
    batch: list[cutting.Runnable],
    request_id: str = "",
) -> Reply:
    """A completion has no `api`, and only it may have several prompts."""
    request_id = request_id or new_id("chatcmpl" if api else "cmpl", call, request)
    copied, results, tokens = (
        len(request_id) + len(request.model or "") + len(request.cache_salt or ""),
        [],
        0,
    )
    call.expect_each(len(batch), rates.ITEM, _RESULT_BYTES + rates.TEXT_JSON * copied)
    for index, each in enumerate(batch):
        offsets = features = None
        if each.located:
            encoding, kept = each.located
            limits.check_details(call, len(encoding), "return_token_offsets")
            offsets = msgspec.Raw(b"".join(parts.of_list(encoding.offsets[kept])))
        if each.pictures:
            hashes = model.engine.picture_hashes(each.pictures)
            features = Features(hashes, dict.fromkeys(hashes, each.pictures.places()))
        name = f"{request_id}-{index}" if len(batch) > 1 else request_id
        results.append(result(request, name, each.ids, each.room, offsets, features))
        tokens += len(each.ids)
    return Reply(results[0] if api else b"[%b]" % b",".join(results), tokens)


def new_id(prefix: str, call: Call, request: RenderFields) -> str:
    given = call.headers.request_id or request.request_id
    return f"{prefix}-{given}" if given else f"{prefix}-{getrandbits(64):016x}"


def result(
    request: RenderFields,
    request_id: str,
    ids: Ids,
    room: int | None,
    offsets: Any = None,
    features: Features | None = None,
) -> bytes:
    """As JSON. The ids are nearly all of it, so they are written straight into place."""
    sampling = SamplingParams(room, request.ignore_eos)
    copied = bool(request.stream), request.cache_salt, request.priority, request.return_token_ids
    rendered = Rendered(request_id, request.model, _IDS_HERE, offsets, features, sampling, *copied)
    before, _, after = _write(rendered).partition(b"\0")
    return _kernels.ids_to_json(ids, before, after)
