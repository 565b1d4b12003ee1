"""The /tokenize, /detokenize and /apply-template of llama.cpp's server."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tokmap.engines.llama_cpp import schemas
from tokmap.runtime import prompts
from tokmap.runtime.costs import rates
from tokmap.runtime.decoding.pieces import Pieces
from tokmap.runtime.model import CompiledModel
from tokmap.server.api import parts
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.limits import check_batch, check_details, check_unparsed_chat
from tokmap.server.api.native.decoding import expect_decoding
from tokmap.spec import Ids


def tokenize(call: Call) -> Reply:
    call.error = schemas.error
    request = call.parse(schemas.LlamaCppTokenize)
    compiled = call.model(request.model).for_engine
    adds, parses = request.add_special is True, request.parse_special is not False
    if isinstance(request.content, str):
        call.expect_encoding(compiled, prompts.size([request.content]))
        ids = compiled.encode(request.content, adds, parses)
    else:
        ids = _mixed(call, compiled, request.content, adds, parses)
    listed = _with_pieces(call, compiled, ids) if request.with_pieces is True else parts.of_list(ids)
    return parts.reply(call, parts.of_object(tokens=listed), len(ids))


def _mixed(call: Call, compiled: CompiledModel, items: list[str | int], adds: bool, parses: bool) -> Ids:
    """Each string is encoded by itself, and only a first item gets special tokens."""
    texts = [item for item in items if isinstance(item, str)]
    check_batch(call.settings, len(texts), "content")
    call.expect_each(len(texts), rates.ITEM)
    call.expect_each(2 * len(items), rates.ID, rates.ID_JSON)
    call.expect_encoding(compiled, sum(len(text.encode()) + 1 for text in texts))
    runs = [np.empty(0, np.uint32)]
    for is_text, run in itertools.groupby(items, lambda item: isinstance(item, str)):
        if is_text:
            for text in run:
                runs.append(compiled.encode(str(text), adds and len(runs) == 1, parses))
        else:
            runs.append(np.fromiter(run, np.uint32))
    return np.concatenate(runs)


def _with_pieces(call: Call, compiled: CompiledModel, ids: Ids) -> Iterator[bytes]:
    check_details(call, len(ids), "with_pieces")
    size = compiled.kernels.decoded_size(compiled.kernels.without_skipped(ids, False))
    expect_decoding(call, len(ids), size)
    pieces = Pieces(compiled)
    piece = functools.cache(lambda id: schemas.LlamaCppPiece(id, pieces.of_one(id)))
    return parts.of_list([*map(piece, ids.tolist())])


def content_parts(call: Call, compiled: CompiledModel, ids: Ids) -> Iterator[bytes]:
    """The `content` of /detokenize, in JSON. It is in the estimate at once."""
    expect_decoding(call, len(ids), compiled.kernels.decoded_size(ids))
    return parts.of_string(Pieces(compiled).in_parts(ids))


def apply_template(call: Call) -> Reply:
    """A chat's prompt as text, as llama.cpp gives it"""
    check_unparsed_chat(call)
    chat = call.parse(schemas.ApplyTemplate)
    model = call.model(chat.model)
    compiled = model.for_engine
    # llama.cpp has only templates. A model with none keeps the format that tokmap has in code.
    has_template = model.options.chat_template is not None or compiled.info.chat_templates
    steps = call.steps(model.for_protocol("llama_cpp") if has_template else model)
    text = prompts.text(compiled, steps.prompt("chat", chat)[1])
    # The client encodes the text with `add_special`, which puts these back.
    added = compiled.encode("").tolist()
    for role, cut in ("bos", str.removeprefix), ("eos", str.removesuffix):
        if compiled.role_to_id.get(role) in added:
            text = cut(text, compiled.info.roles[role])
    call.expect_each(prompts.size([text]), rates.TEXT_BYTE, rates.TEXT_JSON)
    return json_reply(schemas.AppliedTemplate(text))
