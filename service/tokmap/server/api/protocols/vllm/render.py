"""vLLM's render routes, which take a whole OpenAI request and give the ids that the engine would run."""

from random import getrandbits
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import numpy as np

from tokmap import _kernels
from tokmap.chat.pictures import Pictures, Placeholder
from tokmap.chat.renderer import Prompt
from tokmap.engines.engine import Api, Cut, Lengths, Request
from tokmap.engines.requests.chat import Chat
from tokmap.runtime import encode, prompts
from tokmap.server.api import rates
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_prompt, conversation_of
from tokmap.server.api.pictures import read_pictures
from tokmap.server.api.protocols.vllm import lax
from tokmap.server.api.protocols.vllm.cutting import encode_and_cut
from tokmap.server.failure import Failure, Malformed
from tokmap.server.models.catalog import Model
from tokmap.spec import MAX_IDS, Ids

_MAX_PROMPTS = 1024
DEFAULT_COMPLETION_TOKENS = 16
# Of one result, besides its ids and what it copies from the request.
_RESULT_BYTES = 300

# No JSON has this byte, so it marks the place of the ids.
IDS_HERE: Any = msgspec.Raw(b"\0")
_write = msgspec.json.Encoder().encode

Id = Annotated[int, msgspec.Meta(ge=0, lt=MAX_IDS)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class RenderFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    max_tokens: Count | None = None
    truncate_prompt_tokens: Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)] | None = None
    truncation_side: Literal["left", "right"] | None = None
    return_token_offsets: bool | None = False
    use_beam_search: bool = False
    add_special_tokens: bool = True
    echo: bool | None = False
    # Only copied to the reply.
    request_id: str | None = None
    cache_salt: Annotated[str, msgspec.Meta(min_length=1, max_length=1024)] | None = None
    ignore_eos: bool = False
    priority: int = 0
    stream: bool | None = False
    return_token_ids: bool | None = None


class RenderCompletion(RenderFields, kw_only=True):
    prompt: str | list[str | Id | list[Id]] | None = None
    suffix: str | None = None
    prompt_embeds: str | list[str] | None = None


class KvTransferParams(msgspec.Struct):
    prompt_token_ids: Annotated[list[Id], msgspec.Meta(min_length=1)] | None = None


class RenderOptions(RenderFields, kw_only=True):
    """What a chat request says besides its chat. The requests of the other APIs are put in these terms."""

    add_special_tokens: bool = False
    # vLLM reads the first only if there is no second.
    max_tokens: int | None = None
    max_completion_tokens: Count | None = None
    kv_transfer_params: KvTransferParams | None = None
    return_prompt_text: bool | None = None


if TYPE_CHECKING:

    class RenderChat(Chat, RenderOptions, kw_only=True): ...

else:
    # A Struct cannot inherit fields from two others.
    RenderChat = msgspec.defstruct(
        "RenderChat",
        [(field.name, field.type, field.default) for field in msgspec.structs.fields(RenderOptions)],
        bases=(Chat,),
        kw_only=True,
    )


class SamplingParams(msgspec.Struct, gc=False):
    max_tokens: int | None
    ignore_eos: bool


class Features(msgspec.Struct):
    """vLLM's `features` as it gives them for `mm_payload: "none"`, without tensors."""

    mm_hashes: dict[str, list[str]]
    mm_placeholders: dict[str, list[Placeholder]]
    kwargs_data: None = None
    kwargs_refs: None = None
    mm_metadata: None = None


class Rendered(msgspec.Struct, gc=False):
    request_id: str
    model: str | None
    token_ids: list[int]
    token_offsets: list[Annotated[list[int], msgspec.Meta(min_length=2, max_length=2)]] | None
    features: Features | None
    sampling_params: SamplingParams
    stream: bool
    cache_salt: str | None
    priority: int
    return_token_ids: bool | None


def chat(call: Call, fields: dict[str, Any] | None = None) -> Reply:
    request = lax.parse(call, RenderChat, fields)
    return render_chat(call, call.model(request.model), "chat", request, request)


def render_chat(
    call: Call,
    model: Model,
    api: Api,
    request: Request,
    options: RenderOptions,
    request_id: str | None = None,
) -> Reply:
    """The reply of the chat render route, which the other APIs' share."""
    _refuse_beam_search(options)
    engine, lengths = model.engine, _lengths(options)
    if options.max_completion_tokens is not None:
        lengths.max_tokens, lengths.max_tokens_param = options.max_completion_tokens, "max_completion_tokens"
    cut = engine.cut(api, lengths)
    ids, offsets, pictures = _chat_ids(call, model, api, request, options, cut, model.max_length)
    room = engine.output_length(api, lengths, len(ids))
    rendered = _result(call, options, request_id or _request_id("chatcmpl", call, options), offsets, room)
    if pictures:
        hashes = engine.picture_hashes(pictures)
        rendered.features = Features(hashes, dict.fromkeys(hashes, pictures.places()))
    return Reply(with_ids(rendered, ids), len(ids))


def with_ids(rendered: Rendered, ids: Ids) -> bytes:
    """The result as JSON. The ids are nearly all of it, so they are written straight into place."""
    before, _, after = _write(rendered).partition(b"\0")
    return _kernels.ids_to_json(ids, before, after)


def count_chat(call: Call, model: Model, api: Api, request: Request, options: RenderOptions) -> int:
    """How many ids `render_chat` would give, if the model's length were no limit."""
    cut = model.engine.cut(
        api, Lengths(truncate=options.truncate_prompt_tokens, truncation_side=options.truncation_side)
    )
    return len(_chat_ids(call, model, api, request, options, cut, None)[0])


def _chat_ids(
    call: Call,
    model: Model,
    api: Api,
    request: Request,
    options: RenderOptions,
    cut: Cut | None,
    most: int | None,
) -> tuple[Ids, Any, Pictures | None]:
    """With their offsets as JSON, and the pictures among them."""
    engine = model.engine
    forget(engine.unknown_fields, request, options)
    # A decode pod may run the ids that its prefill pod sent along.
    sent = options.kv_transfer_params and options.kv_transfer_params.prompt_token_ids
    is_given = model.settings.enable_prompt_token_ids and not (options.echo or options.return_prompt_text)
    if sent and is_given and not conversation_of(call, engine, api, request).pictures:
        return _given_ids(call, sent), None, None
    conversation, prompt = chat_prompt(call, model, engine, api, request)
    pictures = read_pictures(call, model, conversation)
    if cut is None:
        ids = prompts.ids(model.for_engine, prompt)
        return pictures.expand(ids) if pictures else ids, None, pictures
    if pictures:
        cut = cut._replace(spares_added=False)
    ids, offsets = _encode(call, model, options, prompt, engine.makes_text, cut, None if pictures else most)
    if not pictures:
        return ids, offsets, None
    # The prompt is cut before room is made for its pictures, and again after.
    return pictures.truncate(pictures.expand(ids), cut.kept), None, pictures


def completion(call: Call) -> Reply:
    request = lax.parse(call, RenderCompletion)
    model = call.model(request.model)
    forget(model.engine.unknown_fields, request)
    if request.prompt_embeds:
        raise Failure(
            400, "prompt_embeds is not supported: embeddings have no ids", "prompt_embeds", "unsupported_part"
        )
    if request.max_tokens is None:
        request.max_tokens = DEFAULT_COMPLETION_TOKENS
    _refuse_beam_search(request)
    lengths = _lengths(request)
    lengths.echoes = bool(request.echo)
    cut = model.engine.cut(None, lengths) or Cut(None, None)
    given = _prompts(request.prompt, min(_MAX_PROMPTS, call.settings.max_batch_size))
    base_id = _request_id("cmpl", call, request)
    results, tokens = [], 0
    for index, each in enumerate(given):
        ids, offsets = _completion_ids(call, model, request, each, cut)
        request_id = f"{base_id}-{index}" if len(given) > 1 else base_id
        room = model.engine.output_length(None, lengths, len(ids))
        results.append(with_ids(_result(call, request, request_id, offsets, room), ids))
        tokens += len(ids)
    return Reply(b"[%b]" % b",".join(results), tokens)


def of_ids(
    call: Call, model: Model, api: Api | None, request: RenderFields, lengths: Lengths, batch: list[Ids]
) -> bytes:
    """The body of a render route's reply, for ids that tokmap did not make."""
    base_id = _request_id("cmpl" if api is None else "chatcmpl", call, request)
    names = [f"{base_id}-{index}" for index in range(len(batch))] if batch[1:] else [base_id]
    results = [
        with_ids(_result(call, request, name, None, model.engine.output_length(api, lengths, len(ids))), ids)
        for name, ids in zip(names, batch, strict=True)
    ]
    return b"[%b]" % b",".join(results) if api is None else results[0]


def _completion_ids(
    call: Call, model: Model, request: RenderCompletion, given: str | list[int], cut: Cut
) -> tuple[Ids, Any]:
    prompt: Prompt | None
    if request.suffix is not None:
        if request.echo or request.truncate_prompt_tokens is not None or not isinstance(given, str):
            raise Failure(400, "suffix needs a text prompt, without echo or truncation", "suffix")
        if (prompt := model.engine.renderer.fill_in_the_middle(given, request.suffix)) is None:
            raise Failure(400, "suffix is not supported: this model cannot fill in the middle", "suffix")
    elif isinstance(given, str):
        prompt = model.engine.completion_prompt(given)
    else:
        return _given_ids(call, given)[cut.kept], None
    call.expect_encoding(model.for_engine, prompts.size(prompt))
    return _encode(call, model, request, prompt, True, cut, model.max_length)


def _given_ids(call: Call, ids: list[int]) -> Ids:
    call.expect_each(len(ids), rates.ID, rates.ID_JSON)
    return np.array(ids, np.uint32)


def _prompts(given: str | list[Any] | None, limit: int) -> list[str | list[int]]:
    if not given:
        raise Failure(400, "prompt must be given and not be empty", "prompt")
    if isinstance(given, str):
        return [given]
    kinds = set(map(type, given))
    if len(kinds) > 1:
        raise Malformed("prompt must hold only strings, only ids or only lists of ids", "prompt")
    if kinds == {int}:
        return [given]
    if len(given) > limit:
        raise Failure(400, f"prompt holds {len(given)} prompts; the limit is {limit}", "prompt")
    return given


def forget(names: tuple[str, ...], *requests: msgspec.Struct) -> None:
    """Gives the fields of these names their defaults again."""
    for request in requests if names else ():
        defaults = zip(
            reversed(request.__struct_fields__), reversed(request.__struct_defaults__), strict=False
        )
        for name, default in defaults:
            if name in names:
                setattr(request, name, default)


def _refuse_beam_search(request: RenderFields) -> None:
    if request.use_beam_search:
        raise Failure(400, "Beam search is not supported by the render routes", "use_beam_search")


def _lengths(request: RenderFields) -> Lengths:
    return Lengths(request.max_tokens, "max_tokens", request.truncate_prompt_tokens, request.truncation_side)


def _request_id(prefix: str, call: Call, request: RenderFields) -> str:
    given = call.headers.request_id or request.request_id
    return f"{prefix}-{given}" if given else f"{prefix}-{getrandbits(64):016x}"


def _encode(
    call: Call, model: Model, request: RenderFields, prompt: Prompt, is_text: bool, cut: Cut, most: int | None
) -> tuple[Ids, Any]:
    """The ids, and their offsets as JSON. Past `most` ids, the prompt need not be finished."""
    adds = request.add_special_tokens and is_text
    if cut.keep is None and not request.return_token_offsets:
        if most and len(call.body) > 8 * most:
            return encode.spans(model.for_engine, prompt, adds, truncate=most + 1), None
        return model.for_engine.encode(prompt, adds), None
    locates = bool(request.return_token_offsets) and is_text and model.engine.has_offsets
    return encode_and_cut(call, model.for_engine, prompt, adds, cut, locates)


def _result(call: Call, request: RenderFields, request_id: str, offsets: Any, room: int | None) -> Rendered:
    copied = len(request_id) + len(request.model or "") + len(request.cache_salt or "")
    call.expect_each(1, rates.ITEM, _RESULT_BYTES + rates.TEXT_JSON * copied)
    return Rendered(
        request_id,
        request.model,
        IDS_HERE,
        offsets,
        None,
        SamplingParams(room, request.ignore_eos),
        bool(request.stream),
        request.cache_salt,
        request.priority,
        request.return_token_ids,
    )
