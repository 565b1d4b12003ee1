"""vLLM's render routes: a whole OpenAI request in, the ids that the engine would run out."""

import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from tokmap.chat.renderer import Chat
from tokmap.runtime import encode
from tokmap.server.api.bodies import parse
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_prompt
from tokmap.server.api.native.handlers import check_details
from tokmap.server.api.vllm.tokenize import json_ids
from tokmap.server.catalog import Model
from tokmap.server.failure import Failure, Malformed
from tokmap.spec import MAX_IDS

_MAX_PROMPTS = 1024
_DEFAULT_COMPLETION_TOKENS = 16

Id = Annotated[int, msgspec.Meta(ge=0, lt=MAX_IDS)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Array = NDArray[np.uint32]
# A text in parts, or ids.
Prompt = list[str] | Array


class RenderFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    max_tokens: Count | None = None
    truncate_prompt_tokens: Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)] | None = None
    truncation_side: Literal["left", "right"] | None = None
    return_token_offsets: bool | None = False
    use_beam_search: bool = False
    add_special_tokens: bool = True
    # Only copied to the reply.
    request_id: Annotated[str, msgspec.Meta(max_length=1024)] | None = None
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
    max_completion_tokens: Count | None = None
    kv_transfer_params: KvTransferParams | None = None
    echo: bool = False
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


class SamplingParams(msgspec.Struct):
    max_tokens: int | None
    ignore_eos: bool


class Rendered(msgspec.Struct, kw_only=True):
    request_id: str
    model: str | None
    token_ids: list[int]
    token_offsets: list[Annotated[list[int], msgspec.Meta(min_length=2, max_length=2)]] | None
    features: None = None
    sampling_params: SamplingParams
    stream: bool
    cache_salt: str | None
    priority: int
    return_token_ids: bool | None


def chat(call: Call) -> Reply:
    request = parse(call.body, RenderChat)
    return render_chat(call, call.model(request.model), request)


def render_chat(call: Call, model: Model, request: RenderChat) -> Reply:
    """The reply of the chat render route, which the other protocols' render routes share."""
    if request.max_completion_tokens is None:
        _check(request, model, "max_tokens")
    else:
        request.max_tokens = request.max_completion_tokens
        _check(request, model, "max_completion_tokens")
    prompt: Any = chat_prompt(call, model, request)
    # A decode pod runs the ids that its prefill pod sent along.
    sent = request.kv_transfer_params.prompt_token_ids if request.kv_transfer_params else None
    if sent and not (request.echo or request.return_prompt_text):
        prompt = _as_prompt(sent)
    rendered, tokens = _render(call, prompt, request, model, _request_id("chatcmpl", call, request))
    return Reply(msgspec.json.encode(rendered), tokens)


def completion(call: Call) -> Reply:
    request = parse(call.body, RenderCompletion)
    model = call.model(request.model)
    if request.prompt_embeds:
        raise Failure(400, "prompt_embeds is not supported: embeddings have no ids", "prompt_embeds")
    if request.suffix is not None:
        raise Failure(400, "suffix is not supported: filling in the middle is model-specific", "suffix")
    if request.max_tokens is None:
        request.max_tokens = _DEFAULT_COMPLETION_TOKENS
    _check(request, model, "max_tokens")
    prompts = _prompts(request.prompt, min(_MAX_PROMPTS, call.settings.max_batch_size))
    base_id = _request_id("cmpl", call, request)
    results = [
        _render(
            call, _as_prompt(prompt), request, model, f"{base_id}-{index}" if len(prompts) > 1 else base_id
        )
        for index, prompt in enumerate(prompts)
    ]
    return Reply(msgspec.json.encode([result for result, _ in results]), sum(count for _, count in results))


def _as_prompt(given: str | list[int]) -> Prompt:
    return [given] if isinstance(given, str) else np.array(given, np.uint32)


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
    lengths = {max_tokens_param: request.max_tokens, "truncate_prompt_tokens": request.truncate_prompt_tokens}
    for param, length in lengths.items():
        if length and model.max_length and length > model.max_length:
            raise Failure(
                400, f"{param}={length} cannot be greater than max_model_len={model.max_length}", param
            )


def _request_id(prefix: str, call: Call, request: RenderFields) -> str:
    return f"{prefix}-{call.headers.request_id or request.request_id or os.urandom(8).hex()}"


def _render(
    call: Call, prompt: Prompt, request: RenderFields, model: Model, request_id: str
) -> tuple[Rendered, int]:
    ids, offsets = _tokens(call, prompt, request, model)
    if not len(ids):
        raise Failure(400, "No token_ids rendered")
    budget = request.max_tokens
    if model.max_length:
        room = model.max_length - len(ids)
        if room < 0:
            raise Failure(
                400,
                f"This model's maximum context length is {model.max_length} tokens, "
                f"but the prompt has {len(ids)}",
                "input_tokens",
            )
        budget = room if budget is None else min(budget, room)
    rendered = Rendered(
        request_id=request_id,
        model=request.model,
        token_ids=json_ids(ids),
        token_offsets=None if offsets is None else _json_array(offsets),
        sampling_params=SamplingParams(budget, request.ignore_eos),
        stream=bool(request.stream),
        cache_salt=request.cache_salt,
        priority=request.priority,
        return_token_ids=request.return_token_ids,
    )
    return rendered, len(ids)


def _tokens(call: Call, prompt: Prompt, request: RenderFields, model: Model) -> tuple[Array, Array | None]:
    """Ids and offsets. With a side, truncating is a plain slice; without, BOS and the like survive it."""
    keep = request.truncate_prompt_tokens
    if keep == -1:
        keep = model.max_length and model.max_length - (request.max_tokens != 0)
    if keep == 0:
        return np.empty(0, np.uint32), None
    part = slice(keep) if keep is None or request.truncation_side == "right" else slice(-keep, None)
    if not isinstance(prompt, list):
        return prompt[part], None

    options: dict[str, Any] = {}
    if keep and not request.truncation_side:
        options = {"truncate": keep, "truncate_side": "left"}
    compiled, specials = model.compiled, request.add_special_tokens
    if not options and not request.return_token_offsets:
        return compiled.encode_joined(prompt, specials)[part], None
    encoding = encode.full(compiled, "".join(prompt), specials, **options)
    if not request.return_token_offsets:
        return encoding.ids[part], None
    check_details(call, len(encoding), "return_token_offsets")
    return encoding.ids[part], encoding.offsets[part]


def _json_array(values: Array) -> Any:
    return msgspec.Raw(orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY))
