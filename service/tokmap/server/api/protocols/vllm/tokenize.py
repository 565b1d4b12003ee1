"""vLLM's /tokenize, /detokenize, /tokenizer_info and /v1/models."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from tokmap import _kernels
from tokmap.engines.live import is_glob
from tokmap.engines.requests.errors import Failure, Malformed
from tokmap.engines.vllm import schemas, tokenizer_config
from tokmap.errors import InputError
from tokmap.runtime import prompts
from tokmap.runtime.costs import rates
from tokmap.runtime.decoding.parts import decode_in_parts
from tokmap.runtime.model import CompiledModel
from tokmap.server.api import parsing, parts
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.limits import check_details
from tokmap.server.api.native.decoding import expect_decoding
from tokmap.server.models.catalog import Model
from tokmap.spec import Ids

# Routers need an integer here, even from a model that states no maximum.
NO_MAXIMUM = 2**31 - 1


def tokenize_prompt(call: Call) -> Reply:
    request = parsing.as_engine(call, schemas.TokenizePrompt)
    model = call.model(request.model)
    call.expect_encoding(model.for_engine, prompts.size([request.prompt]))
    ids = model.for_engine.encode(model.engine.completion_prompt(request.prompt), request.add_special_tokens)
    return _tokenized(call, model, ids, request.return_token_strs)


def tokenize_chat(call: Call) -> Reply:
    request = parsing.as_engine(call, schemas.TokenizeChat)
    model = call.model(request.model)
    sent = isinstance(request.kv_transfer_params, dict) and request.kv_transfer_params.get("prompt_token_ids")
    if sent and model.settings.enable_prompt_token_ids:
        raise Failure(400, "prompt_token_ids is supported only on the render routes", "kv_transfer_params")
    ids = call.steps(model).ids("tokenize", request, request.add_special_tokens)
    return _tokenized(call, model, ids, request.return_token_strs)


def _tokenized(call: Call, model: Model, ids: Ids, spelled: bool | None) -> Reply:
    spellings = None
    if spelled:
        check_details(call, len(ids), "return_token_strs")
        call.expect_each(len(ids) + 50, rates.VALUE)
        spellings = _spellings(model.for_engine, ids)
        call.expect(reply=6 * sum(map(len, spellings)) + 3 * len(ids))
    listed: Any = msgspec.Raw(_kernels.ids_to_json(ids))
    reply = schemas.TokenizeReply(len(ids), model.max_length or NO_MAXIMUM, listed, spellings)
    return json_reply(reply, len(ids))


def _spellings(compiled: CompiledModel, ids: Ids) -> list[str]:
    distinct, places = np.unique(ids, return_inverse=True)
    tokens = np.array([compiled.id_to_token(token_id) for token_id in distinct.tolist()], dtype=object)
    return list(tokens[places])


def ids_to_decode(call: Call) -> tuple[schemas.Detokenize, CompiledModel, Ids]:
    """The request, its model, and those of its ids that the model knows."""
    try:
        request = parsing.with_ids(call, schemas.Detokenize, "tokens")
    except Malformed:
        request = parsing.as_engine(call, schemas.Detokenize)
    compiled = call.model(request.model).for_engine
    try:
        ids = compiled.kernels.without_skipped(request.tokens, False)
    except InputError:
        # A model can sample ids from the padding of its embedding table, and vLLM passes over them.
        call.expect_each(4 * len(request.tokens), rates.ID)
        known = (token_id for token_id in request.tokens if compiled.id_to_token(token_id) is not None)
        ids = np.fromiter(known, np.uint32)
    return request, compiled, ids


def decoded_parts(call: Call, compiled: CompiledModel, ids: Ids) -> Iterable[bytes]:
    """The text as transformers decodes it, in JSON. It is in the estimate at once."""
    size = compiled.kernels.decoded_size(ids)
    expect_decoding(call, len(ids), size)
    if not tokenizer_config.cleans_up_spaces(compiled.info, compiled.plan["model"]["kind"] == "BPE"):
        return parts.of_string(decode_in_parts(compiled, ids, skip_special_tokens=False))
    call.expect(
        size * rates.TEXT_BYTE.seconds * len(tokenizer_config.CLEAN_UPS), 2 * size * rates.TEXT_BYTE.memory
    )
    return parts.of_value(tokenizer_config.cleaned_up(compiled.decode(ids, skip_special_tokens=False)))


def tokenizer_info(call: Call) -> Reply:
    """The tokenizer's configuration, as vLLM gives it"""
    model = call.model(call.headers.model_in_query())
    return _measured(call, tokenizer_config.published(model.for_engine.info, model.options.chat_template))


def _measured(call: Call, value: object) -> Reply:
    """For a reply whose size the operator's models decide, not the request."""
    body = msgspec.json.encode(value)
    call.expect_each(len(body), rates.JSON_BYTE, 1)
    return Reply(body)


def models(call: Call) -> Reply:
    """The served names, as vLLM lists them"""
    # An alias is listed as a LoRA adapter is, with its model as the parent.
    cards = [_card(model.name, model) for model in call.models]
    cards += [_card(alias, call.models.find(alias)) for alias in call.models.aliases if not is_glob(alias)]
    return _measured(call, schemas.ModelCards(data=cards))


def one_model(call: Call) -> Reply:
    """One served name"""
    name = call.headers.path_parameter
    card = _card(name, call.model(name))
    both = schemas.OneModelCard(
        **msgspec.structs.asdict(card), display_name=name, max_input_tokens=card.max_model_len
    )
    return _measured(call, both)


def _card(name: str, model: Model) -> schemas.ModelCard:
    parent = None if name == model.name else model.name
    return schemas.ModelCard(id=name, root=model.name, parent=parent, max_model_len=model.max_length)
