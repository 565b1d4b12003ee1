"""vLLM's render routes: a whole OpenAI request in, the ids that the engine would run out."""

from random import getrandbits
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import numpy as np

from tokmap import _kernels
from tokmap.chat.pictures import Features, Pictures
from tokmap.chat.renderer import Chat, Prompt
from tokmap.runtime import encode, prompts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_prompt
from tokmap.server.api.pictures import read_pictures
from tokmap.server.api.vllm import lax
from tokmap.server.api.vllm.cutting import Cut, encode_and_cut
from tokmap.server.failure import Failure, Malformed
from tokmap.server.models.catalog import Model
from tokmap.spec import MAX_IDS, Ids

_MAX_PROMPTS = 1024
_DEFAULT_COMPLETION_TOKENS = 16
# Of one result, besides its ids and what it copies from the request.
_RESULT_SECONDS = 20e-6
_RESULT_BYTES = 300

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


class _RenderChatOptions(RenderFields, kw_only=True):
    add_special_tokens: bool = False
    # vLLM reads the first only if there is no second.
    max_tokens: int | None = None
    max_completion_tokens: Count | None = None
    kv_transfer_params: KvTransferParams | None = None
    return_prompt_text: bool | None = None


if TYPE_CHECKING:

    class RenderChat(Chat, _RenderChatOptions, kw_only=True): ...

else:
    # A Struct cannot inherit fields from two others.
    RenderChat = msgspec.defstruct(
        "RenderChat",
        [(field.name, field.type, field.default) for field in msgspec.structs.fields(_RenderChatOptions)],
        bases=(Chat,),
        kw_only=True,
    )


class SamplingParams(msgspec.Struct, gc=False):
    max_tokens: int | None
    ignore_eos: bool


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


def chat(call: Call) -> Reply:
    request = lax.parse(call, RenderChat)
    return render_chat(call, call.model(request.model), request)


def render_chat(
    call: Call, model: Model, request: RenderChat, prompt: Prompt | None = None, request_id: str | None = None
) -> Reply:
    """The reply of the chat render route, which the other protocols' share. They may bring a ready prompt."""
    param = "max_tokens"
    if request.max_completion_tokens is not None:
        param, request.max_tokens = "max_completion_tokens", request.max_completion_tokens
    cuts = _is_cut(model, request)
    _check(request if cuts else RenderFields(use_beam_search=request.use_beam_search), model, param)
    ids, offsets, pictures = _chat_ids(call, model, request, prompt, model.max_length)
    length = len(ids)
    # vLLM counts a prompt as cut even where it gives all of it.
    if not cuts and (keep := request.truncate_prompt_tokens) is not None and keep >= 0:
        length = min(length, keep)
    budget = output_budget(model, request.max_tokens, length)
    rendered = _result(
        call, request, request_id or _request_id("chatcmpl", call, request), ids, offsets, budget
    )
    if pictures:
        rendered.features = pictures.features(model.chat.engine_model)
    return Reply(msgspec.json.encode(rendered), len(ids))


def count_chat(call: Call, model: Model, request: RenderChat, prompt: Prompt | None = None) -> int:
    """How many ids `render_chat` would give, if the model's length were no limit."""
    return len(_chat_ids(call, model, request, prompt, None)[0])


def _is_cut(model: Model, request: RenderChat) -> bool:
    return model.renderer.truncates_chats or request.route == "responses"


def _chat_ids(
    call: Call, model: Model, request: RenderChat, prompt: Prompt | None, most: int | None
) -> tuple[Ids, Any, Pictures | None]:
    """With their offsets as JSON, and the pictures among them."""
    pictures = read_pictures(call, model, request)
    # A decode pod runs the ids that its prefill pod sent along.
    sent = request.kv_transfer_params and request.kv_transfer_params.prompt_token_ids
    if sent and not (request.echo or request.return_prompt_text or pictures):
        return _given_ids(call, sent), None, None
    if prompt is None:
        prompt = chat_prompt(call, model, request)
    else:
        call.expect_encoding(model.for_engine, prompts.size(prompt))
    if not _is_cut(model, request):
        return prompts.ids(model.for_engine, prompt), None, None
    ids, offsets = _encode(
        call, model, request, prompt, model.renderer.makes_text, None if pictures else most
    )
    if not pictures:
        return ids, offsets, None
    # vLLM cuts the prompt before it makes room for pictures, and again after.
    return pictures.truncate(pictures.expand(ids), _cut(request, model).kept), None, pictures


def completion(call: Call) -> Reply:
    request = lax.parse(call, RenderCompletion)
    model = call.model(request.model)
    if request.prompt_embeds:
        raise Failure(400, "prompt_embeds is not supported: embeddings have no ids", "prompt_embeds")
    if request.max_tokens is None:
        request.max_tokens = _DEFAULT_COMPLETION_TOKENS
    _check(request, model, "max_tokens")
    given = _prompts(request.prompt, min(_MAX_PROMPTS, call.settings.max_batch_size))
    base_id = _request_id("cmpl", call, request)
    results, tokens = [], 0
    for index, each in enumerate(given):
        ids, offsets = _completion_ids(call, model, request, each)
        request_id = f"{base_id}-{index}" if len(given) > 1 else base_id
        budget = output_budget(model, request.max_tokens, len(ids), bool(request.echo))
        results.append(_result(call, request, request_id, ids, offsets, budget))
        tokens += len(ids)
    return Reply(msgspec.json.encode(results), tokens)


def _completion_ids(
    call: Call, model: Model, request: RenderCompletion, given: str | list[int]
) -> tuple[Ids, Any]:
    prompt: Prompt | None
    if request.suffix is not None:
        if request.echo or request.truncate_prompt_tokens is not None or not isinstance(given, str):
            raise Failure(400, "suffix needs a text prompt, without echo or truncation", "suffix")
        if (prompt := model.renderer.fill_in_the_middle(given, request.suffix)) is None:
            raise Failure(400, "suffix is not supported: this model cannot fill in the middle", "suffix")
    elif isinstance(given, str):
        prompt = [given]
    else:
        return _given_ids(call, given)[_cut(request, model).kept], None
    call.expect_encoding(model.for_engine, prompts.size(prompt))
    return _encode(call, model, request, prompt, True, model.max_length)


def _given_ids(call: Call, ids: list[int]) -> Ids:
    call.expect(len(ids) * 100e-9, len(ids) * 4, len(ids) * 8)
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


def _check(request: RenderFields, model: Model, max_tokens_param: str) -> None:
    if request.use_beam_search:
        raise Failure(400, "Beam search is not supported by the render routes", "use_beam_search")
    if not (most := model.max_length):
        return
    if (length := request.max_tokens or 0) > most:
        param = max_tokens_param
    elif (length := request.truncate_prompt_tokens or 0) > most:
        param = "truncate_prompt_tokens"
    else:
        return
    raise Failure(400, f"{param}={length} cannot be greater than max_model_len={most}", param)


def _request_id(prefix: str, call: Call, request: RenderFields) -> str:
    given = call.headers.request_id or request.request_id
    return f"{prefix}-{given}" if given else f"{prefix}-{getrandbits(64):016x}"


def _cut(request: RenderFields, model: Model) -> Cut:
    keep = request.truncate_prompt_tokens
    if keep == -1:
        keep = model.max_length and model.max_length - (request.max_tokens != 0)
    return Cut(keep, request.truncation_side)


def _encode(
    call: Call, model: Model, request: RenderFields, prompt: Prompt, is_text: bool, most: int | None
) -> tuple[Ids, Any]:
    """The ids, and their offsets as JSON. Past `most` ids, the prompt need not be finished."""
    adds = request.add_special_tokens and is_text
    if request.truncate_prompt_tokens is None and not request.return_token_offsets:
        if most and len(call.body) > 8 * most:
            return encode.spans(model.for_engine, prompt, adds, truncate=most + 1), None
        return model.for_engine.encode(prompt, adds), None
    locates = bool(request.return_token_offsets) and is_text and model.renderer.has_offsets
    return encode_and_cut(call, model.for_engine, prompt, adds, _cut(request, model), locates)


def _result(
    call: Call, request: RenderFields, request_id: str, ids: Ids, offsets: Any, budget: int | None
) -> Rendered:
    copied = len(request_id) + len(request.model or "") + len(request.cache_salt or "")
    call.expect(_RESULT_SECONDS, 0, _RESULT_BYTES + 6 * copied)
    token_ids: Any = msgspec.Raw(_kernels.ids_to_json(ids))
    return Rendered(
        request_id,
        request.model,
        token_ids,
        offsets,
        None,
        SamplingParams(budget, request.ignore_eos),
        bool(request.stream),
        request.cache_salt,
        request.priority,
        request.return_token_ids,
    )


def output_budget(model: Model, wanted: int | None, length: int, echoes: bool = False) -> int | None:
    """How many tokens the engine may generate after a prompt of this length."""
    if not length:
        raise Failure(400, "No token_ids rendered")
    most = model.max_length
    if most and length > most:
        message = f"This model's maximum context length is {most} tokens, but the prompt has more"
        raise Failure(400, message, "input_tokens", reason="too_long")
    if wanted is None:
        wanted = model.default_max_tokens
    elif wanted < 1:
        if echoes:
            return 1
        raise Failure(400, f"max_tokens must be at least 1, got {wanted}", "max_tokens")
    if not most:
        return wanted
    if length == most:
        message = f"The prompt fills this model's maximum context length of {most} tokens, leaving no output"
        raise Failure(400, message, "max_tokens", reason="too_long")
    return most - length if wanted is None or wanted > most - length else wanted
