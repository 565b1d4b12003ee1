"""The ids that an engine would run for a whole request: encoded, cut as it asks, and checked for length."""

import msgspec
import numpy as np

from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Prompt
from tokmap.engines.engine import Api, Cut, Lengths, Request
from tokmap.engines.requests import render
from tokmap.engines.requests.errors import Failure
from tokmap.engines.requests.render import Answered, RenderCompletion, RenderFields, RenderOptions
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime import encode, prompts
from tokmap.runtime.chats.steps import Steps
from tokmap.runtime.costs import rates
from tokmap.runtime.encoding import Encoding
from tokmap.spec import Ids


class Runnable(msgspec.Struct):
    """One prompt."""

    ids: Ids
    # If offsets were asked for, the encoding that has them, and the part of it that is kept.
    located: tuple[Encoding, slice] | None = None
    pictures: Pictures | None = None
    # How many tokens the engine may generate.
    room: int | None = None


def chat(steps: Steps, api: Api, request: Request, options: RenderOptions) -> Runnable:
    engine, lengths = steps.model.engine, _lengths(options)
    if options.max_completion_tokens is not None:
        lengths.max_tokens, lengths.max_tokens_param = options.max_completion_tokens, "max_completion_tokens"
    found = _chat(steps, api, request, options, engine.cut(api, lengths), steps.model.max_length)
    found.room = engine.output_length(api, lengths, len(found.ids))
    return found


def count(steps: Steps, api: Api, request: Request, options: RenderOptions) -> int:
    """How many ids `chat` would give, if the model's length were no limit."""
    lengths = Lengths(truncate=options.truncate_prompt_tokens, truncation_side=options.truncation_side)
    return len(_chat(steps, api, request, options, steps.model.engine.cut(api, lengths), None).ids)


def completion(steps: Steps, request: RenderCompletion, most_prompts: int) -> list[Runnable]:
    engine = steps.model.engine
    render.forget(engine.unknown_fields, request)
    if request.prompt_embeds:
        message = "prompt_embeds is not supported: embeddings have no ids"
        raise Failure(400, message, "prompt_embeds", "unsupported_part")
    if request.max_tokens is None:
        request.max_tokens = render.DEFAULT_COMPLETION_TOKENS
    lengths = _lengths(request)
    lengths.echoes = bool(request.echo)
    cut, results = engine.cut(None, lengths) or Cut(None, None), []
    for given in request.prompts(most_prompts):
        results.append(found := _completion(steps, request, given, cut))
        found.room = engine.output_length(None, lengths, len(found.ids))
    return results


def answered(steps: Steps, api: Api | None, request: Answered, *, checks: bool) -> list[Runnable]:
    """For ids that a live engine's /tokenize gave. Only with `checks` is the model's length a limit."""
    wanted = request.max_completion_tokens or request.max_output_tokens or request.max_tokens
    keep = -1 if request.truncation == "auto" else request.truncate_prompt_tokens
    usual, engine = render.DEFAULT_COMPLETION_TOKENS if api is None else None, steps.model.engine
    lengths = Lengths(usual if wanted is None else wanted, "max_tokens", keep, request.truncation_side)
    cut = engine.cut(api, lengths) if checks or keep is not None else None
    batch = [_given(steps, ids) for ids in request.engine_ids]
    if cut and cut.keep is not None:
        adds = api is None if request.add_special_tokens is None else request.add_special_tokens
        if adds and not cut.side and any(len(ids) > cut.keep for ids in batch):
            raise UnsupportedError("its /tokenize does not say which tokens a truncation keeps")
        batch = [ids[cut.kept] for ids in batch]
    return [
        Runnable(ids, room=engine.output_length(api, lengths, len(ids)) if checks else None) for ids in batch
    ]


def _lengths(request: RenderFields) -> Lengths:
    if request.use_beam_search:
        raise InputError("Beam search is not supported by the render routes", "use_beam_search")
    return Lengths(request.max_tokens, "max_tokens", request.truncate_prompt_tokens, request.truncation_side)


def _chat(
    steps: Steps, api: Api, request: Request, options: RenderOptions, cut: Cut | None, most: int | None
) -> Runnable:
    model = steps.model
    render.forget(model.engine.unknown_fields, request, options)
    # A decode pod may run the ids that its prefill pod sent along.
    sent = options.kv_transfer_params and options.kv_transfer_params.prompt_token_ids
    is_given = model.options.enable_prompt_token_ids and not (options.echo or options.return_prompt_text)
    if sent and is_given and not steps.conversation(api, request).pictures:
        return Runnable(_given(steps, sent))
    conversation, prompt = steps.prompt(api, request)
    pictures = steps.pictures(conversation)
    if cut is None:
        ids = model.for_engine.encode(prompt, False)
        return Runnable(pictures.expand(ids) if pictures else ids, None, pictures)
    if not pictures:
        return _encoded(steps, options, prompt, model.engine.makes_text, cut, most)
    # The prompt is cut before room is made for its pictures, and again after.
    ids = _encoded(
        steps, options, prompt, model.engine.makes_text, cut._replace(spares_added=False), None
    ).ids
    return Runnable(pictures.truncate(pictures.expand(ids), cut.kept), None, pictures)


def _completion(steps: Steps, request: RenderCompletion, given: str | list[int], cut: Cut) -> Runnable:
    model = steps.model
    prompt: Prompt | None
    if request.suffix is not None:
        if request.echo or request.truncate_prompt_tokens is not None or not isinstance(given, str):
            raise InputError("suffix needs a text prompt, without echo or truncation", "suffix")
        if (prompt := model.engine.renderer.fill_in_the_middle(given, request.suffix)) is None:
            raise InputError("suffix is not supported: this model cannot fill in the middle", "suffix")
    elif isinstance(given, str):
        prompt = model.engine.completion_prompt(given)
    else:
        return Runnable(_given(steps, given)[cut.kept])
    steps.estimate.expect_encoding(model.for_engine, prompts.size(prompt))
    return _encoded(steps, request, prompt, True, cut, model.max_length)


def _given(steps: Steps, ids: list[int]) -> Ids:
    steps.estimate.expect_each(len(ids), rates.ID, rates.ID_JSON)
    return np.array(ids, np.uint32)


def _encoded(
    steps: Steps, request: RenderFields, prompt: Prompt, is_text: bool, cut: Cut, most: int | None
) -> Runnable:
    """Past `most` ids, the prompt need not be finished."""
    compiled, adds = steps.model.for_engine, request.add_special_tokens and is_text
    if cut.keep is None and not request.return_token_offsets:
        if most and steps.size > 8 * most:
            return Runnable(encode.spans(compiled, prompt, adds, truncate=most + 1))
        return Runnable(compiled.encode(prompt, adds))
    # The kernels stop early, but leave room for special tokens, which a plain slice must not.
    added = len(compiled.layout(False, adds)) - 1
    is_slice = not cut.keep or cut.keep < added or (cut.side and not cut.spares_added)
    truncate, side = None if adds and is_slice else cut.keep, cut.side or "left"
    if not (request.return_token_offsets and is_text and steps.model.engine.has_offsets):
        return Runnable(encode.spans(compiled, prompt, adds, truncate=truncate, truncate_side=side)[cut.kept])
    steps.estimate.expect_encoding(compiled, prompts.size(prompt), offsets=True)
    encoding = encode.full_spans(compiled, prompt, adds, truncate=truncate, truncate_side=side)
    return Runnable(encoding.ids[cut.kept], (encoding, cut.kept))
