"""The bodies of vLLM's own routes, and of its errors."""

import time
from typing import Annotated, Any

import msgspec

from tokmap.chat.pictures import Placeholder
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.errors import ErrorReply, Failure, Malformed, usual_error

_STARTED = int(time.time())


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


class TokenizePrompt(msgspec.Struct):
    prompt: str
    model: str | None = None
    add_special_tokens: bool = True
    cache_salt: Any = None
    return_token_strs: bool | None = False


class TokenizeChat(Chat, kw_only=True):
    model: str | None = None
    add_special_tokens: bool = False
    return_token_strs: bool | None = False
    kv_transfer_params: Any = None


class TokenizeReply(msgspec.Struct):
    count: int
    max_model_len: int
    tokens: list[int]
    token_strs: list[str] | None


class Detokenize(msgspec.Struct):
    tokens: list[Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]]
    model: str | None = None
    # SGLang's. It is for `text` alone, and vLLM takes any value.
    skip_special_tokens: Any = True


class ModelCard(msgspec.Struct, kw_only=True):
    id: str
    object: str = "model"
    created: int = msgspec.field(default_factory=lambda: _STARTED)
    owned_by: str = "vllm"
    root: str
    parent: str | None
    max_model_len: int | None
    permission: list[Any] = []


class OneModelCard(ModelCard, kw_only=True):
    """With the fields that Anthropic's clients read."""

    type: str = "model"
    display_name: str
    created_at: str = msgspec.field(
        default_factory=lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(_STARTED))
    )
    max_input_tokens: int | None


class ModelCards(msgspec.Struct, kw_only=True):
    object: str = "list"
    data: list[ModelCard]


def error(failure: Failure) -> ErrorReply:
    reply = usual_error(failure)
    if isinstance(failure, Malformed):
        reply.error.type = "Bad Request"
        reply.error.param = f"body.{failure.param}" if failure.param else "body"
    return reply
