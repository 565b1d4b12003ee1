"""The table of routes, and the table of all the functions that a worker can be asked to run."""

from functools import partial
from typing import Any

from tokmap.engines import tei as of_tei
from tokmap.engines.llama_cpp import schemas as of_llama
from tokmap.engines.requests.errors import anthropic_error, openai_error
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.render import (
    CountResponses,
    RenderChat,
    RenderCompletion,
    RenderMessages,
    RenderResponses,
)
from tokmap.engines.sglang import schemas as of_sglang
from tokmap.engines.vllm import schemas as of_vllm
from tokmap.runtime.jobs.diffing import Difference
from tokmap.server.api import relay
from tokmap.server.api.call import Route
from tokmap.server.api.conversations import diff, fit, next_turn
from tokmap.server.api.native import about, chunks, counting, decoding, encoding, following, pieces, simple
from tokmap.server.api.native import schemas as own
from tokmap.server.api.protocols import anthropic, dialects, llama_cpp, responses, sglang, tei
from tokmap.server.api.protocols.vllm import render, tokenize
from tokmap.server.api.protocols.vllm import simple as simple_render

_get, _post = partial(Route, "GET"), partial(Route, "POST")
_vllm, _sglang = partial(_post, error=of_vllm.error), partial(_post, error=of_sglang.error)
_anthropic, _openai = partial(_post, error=anthropic_error), partial(_post, error=openai_error)
_llama_cpp = partial(_post, error=of_llama.error)

ROUTES = [
    _post("/encode", simple.encode, own.EncodeReply, own.EncodeRequest),
    _post("/encode/batch", encoding.encode_batch, own.EncodeBatchReply, own.EncodeBatchRequest),
    _post("/count", counting.count, own.CountReply, own.CountRequest),
    _post("/count/batch", counting.count_batch, own.CountBatchReply, own.CountBatchRequest),
    _post("/fit", fit.fit, fit.FitReply, fit.FitRequest),
    _post("/next-turn", next_turn.next_turn, next_turn.NextTurnReply, next_turn.NextTurnRequest),
    _post("/diff", diff.diff, Difference, diff.DiffRequest),
    _post("/chunk", chunks.chunk, chunks.ChunkReply, chunks.ChunkRequest),
    _post("/chunk/batch", chunks.chunk_batch, chunks.ChunkBatchReply, chunks.ChunkBatchRequest),
    _post("/decode", decoding.decode, own.DecodeReply, own.DecodeRequest),
    _post("/decode/batch", decoding.decode_batch, own.DecodeBatchReply, own.DecodeBatchRequest),
    _post("/decode/stream", decoding.decode_stream, own.DecodeStreamReply, own.DecodeStreamRequest),
    _get("/models", about.list_models, own.ModelsReply),
    _get("/version", about.version, own.VersionReply),
    _get("/engine", following.report, following.EngineReport),
    _vllm(
        "/tokenize",
        dialects.tokenize_any,
        (of_vllm.TokenizeReply, list[list[of_tei.TeiToken]], of_llama.LlamaCppTokens, of_sglang.SglangTokens),
        (of_vllm.TokenizePrompt, of_vllm.TokenizeChat, of_tei.TeiTokenize, of_llama.LlamaCppTokenize),
        other_errors=(of_tei.TeiError, of_llama.LlamaCppError),
    ),
    _vllm(
        "/detokenize",
        dialects.detokenize_any,
        (dialects.Detokenized, of_sglang.SglangText),
        (of_vllm.Detokenize, of_sglang.SglangDetokenizeBatch),
    ),
    _llama_cpp("/apply-template", llama_cpp.apply_template, of_llama.AppliedTemplate, of_llama.ApplyTemplate),
    _sglang("/v1/tokenize", sglang.tokenize, of_sglang.SglangTokens, of_sglang.SglangTokenize),
    _sglang(
        "/v1/detokenize",
        sglang.detokenize,
        of_sglang.SglangText,
        (of_sglang.SglangDetokenize, of_sglang.SglangDetokenizeBatch),
    ),
    _get("/info", tei.info, of_tei.TeiInfo),
    _get("/tokenizer_info", tokenize.tokenizer_info, dict[str, Any]),
    _get("/v1/models", tokenize.models, of_vllm.ModelCards),
    _get("/v1/models/{id}", tokenize.one_model, of_vllm.OneModelCard),
    _vllm("/v1/completions/render", render.completion, list[of_vllm.Rendered], RenderCompletion),
    _vllm("/v1/chat/completions/render", simple_render.chat, of_vllm.Rendered, RenderChat),
    _vllm("/v1/messages/render", anthropic.render_messages, of_vllm.Rendered, RenderMessages),
    _anthropic("/v1/messages/count_tokens", anthropic.count, anthropic.MessagesCount, MessagesRequest),
    _vllm("/v1/responses/render", responses.render_responses, of_vllm.Rendered, RenderResponses),
    _openai("/v1/responses/input_tokens", responses.count, responses.InputTokens, CountResponses),
    _openai("/v1/chat/completions/input_tokens", responses.count_chat, responses.InputTokens, RenderChat),
]

# These have no URL: they are steps of a batch, and of a request that an engine answers.
_STEPS = (
    pieces.plan_encode,
    pieces.encode_piece,
    pieces.count_piece,
    pieces.decode_piece,
    relay.restate,
    relay.reword,
)
TASKS = {route.path: route for route in (*ROUTES, *(_post(step.__name__, step) for step in _STEPS))}
