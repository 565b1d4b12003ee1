"""Finds which message each token of a request's chat belongs to, and which tokens the assistant wrote."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Conversation, Message
from tokmap.engines.engine import Api, Request
from tokmap.engines.requests.chat import Chat
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.jobs.authors import TracedChat
from tokmap.server.api import rates
from tokmap.server.api.call import Call
from tokmap.server.api.chats import chat_prompt, conversation_of
from tokmap.server.api.pictures import read_pictures
from tokmap.server.models.catalog import Model
from tokmap.spec import Ids

# The fields of /encode's reply, with their values for a token that is not the prompt's.
FIELDS = {"message_indices": -1, "assistant_mask": 0}
Labels = dict[str, NDArray[Any]]


def traced(
    call: Call, model: Model, api: Api, request: Request, messages: list[Message], untrusted: bool = False
) -> tuple[Conversation, TracedChat, Pictures | None]:
    """`messages` are the request's, as a chat has them."""
    # A traced template is compiled and run without a meter.
    call.require_worker()
    engine, compiled, size = model.engine, model.for_engine, len(call.body)
    prompt = chat_prompt(call, model, engine, api, request, True)[1] if untrusted else None
    conversation = conversation_of(call, engine, api, request)
    call.expect_each(len(messages), rates.ITEM)
    call.expect_encoding(compiled, size, offsets=True)
    started = perf_counter()
    chat = TracedChat(compiled, engine.renderer, conversation, messages, prompt)
    call.expect(perf_counter() - started)
    call.expect_each(len(chat.trace.text), rates.TEXT_BYTE)
    call.expect_each(len(chat.ids), rates.ID, rates.ID_JSON)
    return conversation, chat, read_pictures(call, model, conversation)


def of_chat(
    call: Call, model: Model, chat: Chat, untrusted: bool, names: Sequence[str]
) -> tuple[Ids, Labels]:
    _, found, pictures = traced(call, model, "chat", chat, chat.messages, untrusted)
    ids, indices, mask = found.encoding(pictures, needs_mask="assistant_mask" in names)
    call.expect_each(len(ids), rates.ID, len(names) * rates.ID_JSON)
    both: Labels = {"message_indices": indices, "assistant_mask": mask.view(np.uint8)}
    return ids, {name: both[name] for name in names}


def placed(labels: Labels, encoding: Encoding, keeps_last: bool) -> Labels:
    """For the same prompt, after it was truncated or had special tokens put around it."""
    own = np.flatnonzero(encoding.special_tokens_mask == 0)
    results = {}
    for name, values in labels.items():
        results[name] = result = np.full(len(encoding), FIELDS[name], values.dtype)
        result[own] = values[len(values) - len(own) :] if keeps_last else values[: len(own)]
    return results
