"""vLLM's /tokenize, /detokenize, /tokenizer_info and /v1/models."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap.engines.requests.chat import Chat
from tokmap.errors import InputError
from tokmap.runtime import prompts
from tokmap.runtime.model import CompiledModel
from tokmap.server.api import parts, rates
from tokmap.server.api.call import Call, ErrorReply, Reply, usual_error
from tokmap.server.api.chats import chat_ids
from tokmap.server.api.id_lists import parse_with_ids
from tokmap.server.api.native.decoding import expect_decoding
from tokmap.server.api.native.limits import check_details
from tokmap.server.api.protocols.vllm import lax
from tokmap.server.failure import Failure, Malformed
from tokmap.server.models.catalog import Model, is_glob

# Routers need an integer here, even from a model that states no maximum.
NO_MAXIMUM = 2**31 - 1
_STARTED = int(time.time())
# What transformers' clean_up_tokenization_spaces closes up, in its order.
_CLEAN_UPS = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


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


def tokenize_prompt(call: Call) -> Reply:
    request = lax.parse(call, TokenizePrompt)
    model = call.model(request.model)
    call.expect_encoding(model.for_engine, prompts.size([request.prompt]))
    ids = model.for_engine.encode(model.engine.completion_prompt(request.prompt), request.add_special_tokens)
    return _tokenized(call, model, ids, request.return_token_strs)


def tokenize_chat(call: Call) -> Reply:
    request = lax.parse(call, TokenizeChat)
    model = call.model(request.model)
    transfer = request.kv_transfer_params
    if (
        model.settings.enable_prompt_token_ids
        and isinstance(transfer, dict)
        and transfer.get("prompt_token_ids")
    ):
        raise Failure(400, "prompt_token_ids is supported only on the render routes", "kv_transfer_params")
    ids = chat_ids(call, model, request, add_special_tokens=request.add_special_tokens, api="tokenize")
    return _tokenized(call, model, ids, request.return_token_strs)


def _tokenized(call: Call, model: Model, ids: NDArray[np.uint32], spelled: bool | None) -> Reply:
    spellings = None
    if spelled:
        check_details(call, len(ids), "return_token_strs")
        call.expect_each(len(ids) + 50, rates.VALUE)
        spellings = _spellings(model.for_engine, ids)
        call.expect(reply=6 * sum(map(len, spellings)) + 3 * len(ids))
    listed: Any = msgspec.Raw(_kernels.ids_to_json(ids))
    reply = TokenizeReply(len(ids), model.max_length or NO_MAXIMUM, listed, spellings)
    return Reply(msgspec.json.encode(reply), len(ids))


def _spellings(compiled: CompiledModel, ids: NDArray[np.uint32]) -> list[str]:
    distinct, places = np.unique(ids, return_inverse=True)
    tokens = np.array([compiled.id_to_token(token_id) for token_id in distinct.tolist()], dtype=object)
    return list(tokens[places])


def ids_to_decode(call: Call) -> tuple[Detokenize, CompiledModel, NDArray[np.uint32]]:
    """The request, its model, and those of its ids that the model knows."""
    try:
        request = parse_with_ids(call, Detokenize, "tokens")
    except Malformed:
        request = lax.parse(call, Detokenize)
    compiled = call.model(request.model).for_engine
    try:
        ids = compiled.kernels.without_skipped(request.tokens, False)
    except InputError:
        # A model can sample ids from the padding of its embedding table, and vLLM passes over them.
        call.expect_each(4 * len(request.tokens), rates.ID)
        known = (token_id for token_id in request.tokens if compiled.id_to_token(token_id) is not None)
        ids = np.fromiter(known, np.uint32)
    return request, compiled, ids


def decoded_parts(call: Call, compiled: CompiledModel, ids: NDArray[np.uint32]) -> Iterator[bytes]:
    """The text as transformers decodes it, in JSON. It is in the estimate at once."""
    size = compiled.kernels.decoded_size(ids)
    expect_decoding(call, len(ids), size)
    if not _cleans_up_spaces(compiled):
        return parts.of_decoded(compiled, ids)
    call.expect(size * rates.TEXT_BYTE.seconds * len(_CLEAN_UPS), 2 * size * rates.TEXT_BYTE.memory)
    text = compiled.decode(ids, skip_special_tokens=False)
    for spaced in _CLEAN_UPS:
        text = text.replace(spaced, spaced.strip())
    return iter([msgspec.json.encode(text)])


def _cleans_up_spaces(compiled: CompiledModel) -> bool:
    config = compiled.info.tokenizer_config
    if not config.get("clean_up_tokenization_spaces"):
        return False
    forced = config.get("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output")
    return bool(forced) or compiled.describe()["model"] != "BPE"


def tokenizer_info(call: Call) -> Reply:
    model = call.model(call.headers.model_in_query())
    info = model.for_engine.info
    config = {
        key: _token_strings(value)
        for key, value in info.tokenizer_config.items()
        if not key.endswith("_file")
    }
    config.update((f"{role}_token", token) for role, token in info.roles.items())
    config.setdefault("tokenizer_class", "TokenizersBackend")
    templates = info.chat_templates
    if (override := model.chat.template) is not None:
        config["chat_template"] = templates.get(override, override)
    elif templates:
        config["chat_template"] = templates["default"] if list(templates) == ["default"] else templates
    return _measured(call, config)


def _measured(call: Call, value: object) -> Reply:
    """For a reply whose size the operator's models decide, not the request."""
    body = msgspec.json.encode(value)
    call.expect_each(len(body), rates.JSON_BYTE, 1)
    return Reply(body)


def _token_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return value.get("content") or {key: _token_strings(item) for key, item in value.items()}
    return list(map(_token_strings, value)) if isinstance(value, list) else value


def models(call: Call) -> Reply:
    """An alias is listed as vLLM lists a LoRA adapter, with its model as the parent."""
    cards = [_card(model.name, model) for model in call.models]
    cards += [_card(alias, call.models.find(alias)) for alias in call.models.aliases if not is_glob(alias)]
    return _measured(call, ModelCards(data=cards))


def one_model(call: Call) -> Reply:
    name = call.headers.path_parameter
    card = _card(name, call.model(name))
    both = OneModelCard(
        **msgspec.structs.asdict(card), display_name=name, max_input_tokens=card.max_model_len
    )
    return _measured(call, both)


def _card(name: str, model: Model) -> ModelCard:
    parent = None if name == model.name else model.name
    return ModelCard(id=name, root=model.name, parent=parent, max_model_len=model.max_length)
