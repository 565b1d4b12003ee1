"""Which message each token of a chat belongs to, which the model would have written, and the next turn."""

import contextlib
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Conversation, Message, Prompt, Renderer
from tokmap.chat.tracing import trace as tracing
from tokmap.chat.tracing.origins import texts
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime import prompts
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


class ChatEncoding(NamedTuple):
    """Three arrays with an item for each token."""

    ids: Ids
    # The message whose turn the token is in, or -1.
    message_indices: NDArray[np.int32]
    # Whether the model itself would have produced it.
    assistant_mask: NDArray[np.bool_]


# Its other two arrays, with their values for a token that is not the prompt's.
LABELS = {"message_indices": -1, "assistant_mask": False}


def placed(whole: ChatEncoding, encoding: Encoding, keeps_last: bool) -> ChatEncoding:
    """For the same prompt, after it was truncated or had special tokens put around it."""
    own = np.flatnonzero(encoding.special_tokens_mask == 0)
    start = len(whole.ids) - len(own) if keeps_last else 0
    labels: list[NDArray[Any]] = []
    for values, usual in zip(whole[1:], LABELS.values(), strict=True):
        labels.append(np.full(len(encoding), usual, values.dtype))
        labels[-1][own] = values[start : start + len(own)]
    return ChatEncoding(encoding.ids, *labels)


class TracedChat:
    """A chat that has been rendered with a trace, and encoded."""

    def __init__(
        self,
        model: CompiledModel,
        renderer: Renderer,
        conversation: Conversation,
        messages: list[Message],
        untrusted: Prompt | None = None,
    ) -> None:
        """The engine made the trusted `conversation` of `messages`. It is rendered here, without a budget.

        `untrusted` is the prompt to encode in its place, which has the same text.
        """
        self._messages = messages
        prompt, self.trace = tracing.of(renderer, conversation, messages, partial(prompts.text, model))
        prompt = untrusted or prompt
        self.ids = model.encode(prompt, False)
        offsets = _kernels.follow_ids(model.kernels, model.token_widths, self.trace.text, self.ids)
        self.offsets = _located(model, prompt, self.ids) if offsets is None else offsets

    def encoding(self, pictures: Pictures | None, needs_mask: bool = True) -> ChatEncoding:
        trace = self.trace
        edges = trace.sampled if trace.tagged is None else trace.tagged
        if needs_mask and (trace.problem or trace.unsampled or not edges):
            self._check(edges, trace.unsampled if trace.tagged is None else None)
        return self._labelled(edges, pictures)

    def next_turn(self, known: int, pictures: Pictures | None) -> Ids:
        """The ids after the token that ends the turn of the last of the first `known` messages."""
        # Tags often take in a newline after that token, which the model never wrote.
        self._check(self.trace.sampled, self.trace.unsampled)
        ids, indices, mask = self._labelled(self.trace.sampled, pictures)
        new = np.flatnonzero(indices >= known)
        before = slice(new[0] if len(new) else None)
        # Neighbouring messages of the assistant may have become one turn, which is the first one's.
        first = known - 1
        while first and self._messages[first - 1].get("role") == "assistant":
            first -= 1
        own = mask & (indices >= first) & (indices < known)
        if not own.any():
            raise UnsupportedError(
                "the next turn cannot be appended: with these new messages, "
                "the chat format leaves the assistant's last turn out"
            )
        if not len(ends := np.flatnonzero(own[before])):
            raise UnsupportedError(
                "the next turn cannot be appended: the chat format writes "
                f"new_messages[{indices[new[0]] - known}] before the assistant's last turn"
            )
        return ids[ends[-1] + 1 :]

    def _labelled(self, edges: list[int], pictures: Pictures | None) -> ChatEncoding:
        trace = self.trace
        indices, mask = _kernels.label_tokens(trace.text, self.offsets, trace.starts, trace.owners, edges)
        if pictures is None:
            return ChatEncoding(self.ids, indices, mask)
        starts = np.flatnonzero(np.r_[True, (indices[1:] != indices[:-1]) | (mask[1:] != mask[:-1])])
        ids, moved = pictures.expand_with_places(self.ids, starts.tolist())
        lengths = np.diff([*moved, len(ids)])
        return ChatEncoding(ids, indices[starts].repeat(lengths), mask[starts].repeat(lengths))

    def _check(self, edges: list[int], problem: str | None) -> None:
        """A chat in which the assistant says nothing has no mask to find."""
        problem = self.trace.problem or problem
        if (problem or not edges) and any(
            message.get("role") == "assistant" and (texts(message) or message.get("tool_calls"))
            for message in self._messages
        ):
            if edges is self.trace.tagged:
                problem = problem or "the template's {% generation %} tags are around none of them"
            raise UnsupportedError(
                f"the assistant's tokens cannot be found: {problem or 'its messages are not in the prompt'}"
            )


def check_answered(messages: list[Message]) -> None:
    if not messages or messages[-1].get("role") != "assistant":
        raise InputError("messages must end with the assistant's turn that the new ones follow", "messages")


@contextlib.contextmanager
def naming_new_messages(known: int) -> Iterator[None]:
    """An engine names a fault by its place in the whole chat, of which the caller sent two lists."""

    def renamed(text: str) -> str:
        found = re.match(r"messages\[(\d+)]", text)
        is_new = found and int(found[1]) >= known
        return f"new_messages[{int(found[1]) - known}]{text[found.end() :]}" if found and is_new else text

    try:
        yield
    except InputError as error:
        error.args, error.param = (renamed(str(error)),), error.param and renamed(error.param)
        raise


def _located(model: CompiledModel, prompt: Prompt, ids: Ids) -> Ids:
    """The offsets in the prompt's text, by encoding it again. For a tokenizer that changes the text."""
    offsets = model.kernels.locate(prompt, True)[0].reshape(-1, 2)
    # The kernels give a control id no characters, and the text has it spelled out.
    controls = {span: len(prompts.text(model, [span])) for span in prompt if isinstance(span, int)}
    places = np.flatnonzero((offsets[:, 0] == offsets[:, 1]) & np.isin(ids, [*controls]))
    widths = np.zeros(len(ids), np.uint32)
    widths[places] = [controls[each] for each in ids[places].tolist()]
    after = widths.cumsum(dtype=np.uint32)
    offsets[:, 0] += after - widths
    offsets[:, 1] += after
    return offsets.reshape(-1)
