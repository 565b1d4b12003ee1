"""The paths that several servers share. The body tells which one is meant."""

import msgspec

from tokmap.engines.requests.errors import Malformed
from tokmap.engines.requests.reading import lax
from tokmap.server.api import parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.protocols import llama_cpp, sglang, tei
from tokmap.server.api.protocols.vllm import tokenize


class Detokenized(msgspec.Struct):
    """The text under vLLM's, llama.cpp's and SGLang's names, each as that server gives it."""

    prompt: str
    content: str
    text: str


def tokenize_any(call: Call) -> Reply:
    """Encode a prompt or a chat as vLLM does, inputs as TEI does, or content as llama.cpp does"""
    given = lax.given_fields(call.body, ("messages", "prompt", "inputs", "content"), call.expect_json)
    if "messages" in given:
        return tokenize.tokenize_chat(call)
    if "inputs" in given and "prompt" not in given:
        return tei.tokenize(call)
    if given == {"content"}:
        return llama_cpp.tokenize(call)
    try:
        return tokenize.tokenize_prompt(call)
    except Malformed:
        if not sglang.has_prompts(call):
            raise
    return sglang.tokenize(call)


def detokenize_any(call: Call) -> Reply:
    """Decode ids as vLLM, llama.cpp and SGLang do"""
    # They send the same body, and only SGLang has batches.
    if call.body.count(b"[") > 1 and sglang.has_batch(call):
        return sglang.detokenize(call)
    request, compiled, ids = tokenize.ids_to_decode(call)
    kept = compiled.kernels.without_skipped(ids, request.skip_special_tokens is not False)
    fields = parts.of_object(
        prompt=tokenize.decoded_parts(call, compiled, ids),
        content=llama_cpp.content_parts(call, compiled, ids),
        text=tokenize.decoded_parts(call, compiled, kept),
    )
    return parts.reply(call, fields, len(request.tokens))
