"""The table of routes, and the table of all the functions that a worker can be asked to run."""

from functools import partial
from typing import Any

from tokmap.engines.requests.messages import MessagesRequest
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
_vllm, _sglang = partial(_post, error=tokenize.error), partial(_post, error=sglang.error)
_anthropic, _openai = partial(_post, error=anthropic.error), partial(_post, error=responses.error)
_llama_cpp = partial(_post, error=llama_cpp.error)

ROUTES = [
    _post("/encode", simple.encode, "Encode a text or a chat", own.EncodeReply, own.EncodeRequest),
    _post(
        "/encode/batch",
        encoding.encode_batch,
        "Encode many texts",
        own.EncodeBatchReply,
        own.EncodeBatchRequest,
    ),
    _post("/count", counting.count, "Count the tokens of a text or a chat", own.CountReply, own.CountRequest),
    _post(
        "/count/batch",
        counting.count_batch,
        "Count the tokens of many texts",
        own.CountBatchReply,
        own.CountBatchRequest,
    ),
    _post("/fit", fit.fit, "Find the messages of a chat that fit a limit", fit.FitReply, fit.FitRequest),
    _post(
        "/next-turn",
        next_turn.next_turn,
        "The ids that follow the assistant's last turn",
        next_turn.NextTurnReply,
        next_turn.NextTurnRequest,
    ),
    _post(
        "/diff",
        diff.diff,
        "Find where the prompts of two requests part, and why",
        Difference,
        diff.DiffRequest,
    ),
    _post(
        "/chunk",
        chunks.chunk,
        "Cut a text into chunks of a bounded number of tokens",
        chunks.ChunkReply,
        chunks.ChunkRequest,
    ),
    _post(
        "/chunk/batch",
        chunks.chunk_batch,
        "Cut many texts into chunks",
        chunks.ChunkBatchReply,
        chunks.ChunkBatchRequest,
    ),
    _post("/decode", decoding.decode, "Decode ids", own.DecodeReply, own.DecodeRequest),
    _post(
        "/decode/batch",
        decoding.decode_batch,
        "Decode many lists of ids",
        own.DecodeBatchReply,
        own.DecodeBatchRequest,
    ),
    _post(
        "/decode/stream",
        decoding.decode_stream,
        "Decode ids as they are generated, in whole characters",
        own.DecodeStreamReply,
        own.DecodeStreamRequest,
    ),
    _get("/models", about.list_models, "List the served models", own.ModelsReply),
    _get("/version", about.version, "The build that is running", own.VersionReply),
    _get("/engine", following.report, "Whether the ids agree with the live engine's", following.EngineReport),
    _vllm(
        "/tokenize",
        dialects.tokenize_any,
        "Encode a prompt or a chat as vLLM does, inputs as TEI does, or content as llama.cpp does",
        (tokenize.TokenizeReply, list[list[tei.TeiToken]], llama_cpp.LlamaCppTokens, sglang.SglangTokens),
        (tokenize.TokenizePrompt, tokenize.TokenizeChat, tei.TeiTokenize, llama_cpp.LlamaCppTokenize),
        other_errors=(tei.TeiError, llama_cpp.LlamaCppError),
    ),
    _vllm(
        "/detokenize",
        dialects.detokenize_any,
        "Decode ids as vLLM, llama.cpp and SGLang do",
        (dialects.Detokenized, sglang.SglangText),
        (tokenize.Detokenize, sglang.SglangDetokenizeBatch),
    ),
    _llama_cpp(
        "/apply-template",
        llama_cpp.apply_template,
        "A chat's prompt as text, as llama.cpp gives it",
        llama_cpp.AppliedTemplate,
        llama_cpp.ApplyTemplate,
    ),
    _sglang(
        "/v1/tokenize",
        sglang.tokenize,
        "Encode prompts or a chat as SGLang does",
        sglang.SglangTokens,
        sglang.SglangTokenize,
    ),
    _sglang(
        "/v1/detokenize",
        sglang.detokenize,
        "Decode ids as SGLang does",
        sglang.SglangText,
        (sglang.SglangDetokenize, sglang.SglangDetokenizeBatch),
    ),
    _get("/info", tei.info, "The model and the limits, as TEI gives them", tei.TeiInfo),
    _get(
        "/tokenizer_info",
        tokenize.tokenizer_info,
        "The tokenizer's configuration, as vLLM gives it",
        dict[str, Any],
    ),
    _get("/v1/models", tokenize.models, "The served names, as vLLM lists them", tokenize.ModelCards),
    _get("/v1/models/{id}", tokenize.one_model, "One served name", tokenize.OneModelCard),
    _vllm(
        "/v1/completions/render",
        render.completion,
        "The ids that a vLLM engine would run for a completion request",
        list[render.Rendered],
        render.RenderCompletion,
    ),
    _vllm(
        "/v1/chat/completions/render",
        simple_render.chat,
        "The ids that a vLLM engine would run for a chat request",
        render.Rendered,
        render.RenderChat,
    ),
    _vllm(
        "/v1/messages/render",
        anthropic.render_messages,
        "The ids that a vLLM engine would run for an Anthropic Messages request",
        render.Rendered,
        anthropic.RenderMessages,
    ),
    _anthropic(
        "/v1/messages/count_tokens",
        anthropic.count,
        "Count the tokens of an Anthropic Messages request",
        anthropic.MessagesCount,
        MessagesRequest,
    ),
    _vllm(
        "/v1/responses/render",
        responses.render_responses,
        "The ids that a vLLM engine would run for an OpenAI Responses request",
        render.Rendered,
        responses.RenderResponses,
    ),
    _openai(
        "/v1/responses/input_tokens",
        responses.count,
        "Count the tokens of an OpenAI Responses request",
        responses.InputTokens,
        responses.CountResponses,
    ),
    _openai(
        "/v1/chat/completions/input_tokens",
        responses.count_chat,
        "Count the tokens of an OpenAI chat request",
        responses.InputTokens,
        render.RenderChat,
    ),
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
