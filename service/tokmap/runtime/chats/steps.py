"""The steps from a chat to its ids. Each first adds its worst cost to the request's estimate.

The engine makes a conversation, the model's format writes that as a prompt, and the kernels encode it.
"""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

import msgspec

from tokmap.chat.pictures import Pictures
from tokmap.chat.pictures.containers import MOST_METADATA
from tokmap.chat.renderer import Budget, Conversation, Message, OverBudget, Prompt
from tokmap.engines.engine import Api, Request
from tokmap.engines.requests import sizes
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.errors import Failure
from tokmap.engines.requests.kept_tools import derived
from tokmap.errors import InputError
from tokmap.runtime import encode, prompts
from tokmap.runtime.chats.setup import Setup
from tokmap.runtime.costs import rates
from tokmap.runtime.costs.estimate import Estimate, Exceeded
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.jobs import authors, fitting
from tokmap.spec import Ids

T = TypeVar("T")

_TEMPLATE_BYTES = 2 << 20
SHORT_CHAT, _LONG_CHAT = 4 << 10, 128 << 10
# Text in a PNG is compressed, and each of its three kinds can come to a megabyte.
_SECONDS_PER_HEADER, _MEMORY_FOR_A_HEADER = 10e-3, 4 << 20
# To decode a pixel, turn it, convert it and hash it. Pillow keeps it in four bytes.
_PIXEL = rates.Rate(200e-9, 24)
# For each byte of the body: parsing it, and the copies of its text, at up to four bytes a character.
_BYTE_MEMORY = 2 * rates.TEXT_BYTE.memory
# A message is three JSON values.
_MESSAGE_SECONDS, _MESSAGE_MEMORY = 3 * rates.VALUE.seconds, 3 * rates.VALUE.memory


class Steps(msgspec.Struct, gc=False):
    model: Setup
    estimate: Estimate
    # Of the request's JSON. A chat of Python values has none, and is not measured.
    size: int = 0
    # Whether what was typed in the chat stays text.
    untrusted: bool = False

    def conversation(self, api: Api, request: Request, untrusted: bool = False) -> Conversation:
        self.estimate.has_chat = True
        if not self.size:
            return self.model.engine.conversation(api, request, untrusted)
        values = sum(sizes.count_values([value], name) for name, value in request.values().items())
        values += derived(request.tools, sizes.count_tools) if request.tools else 0
        # A request of another API becomes a chat first, which has more values.
        is_chat, estimate = isinstance(request, Chat), self.estimate
        estimate.expect_each(values if is_chat else 3 * values, rates.VALUE)
        estimate.expect_each(self.size if is_chat else 2 * self.size, rates.TEXT_BYTE)
        # A call's arguments are parsed, and written again.
        estimate.expect_json(2 * sizes.arguments_length(request, values))
        try:
            return self.model.engine.conversation(api, request, untrusted, self._budget())
        except OverBudget:
            raise Exceeded from None

    def prompt(self, api: Api, request: Request) -> tuple[Conversation, Prompt]:
        """Its encoding is in the estimate too."""
        model, estimate = self.model, self.estimate
        estimate.has_chat = True
        # A long chat leaves for a worker before it is rendered, not after.
        if foreseen := min(self.size, _LONG_CHAT) if self.size > SHORT_CHAT else 0:
            estimate.expect_encoding(model.for_engine, foreseen)
        conversation = self.conversation(api, request, self.untrusted)
        if not self.size:
            return conversation, model.engine.renderer.render(conversation)
        started = perf_counter()
        try:
            prompt = model.engine.renderer.render(conversation, self._budget())
        except OverBudget:
            raise Exceeded from None
        size = prompts.size(prompt)
        estimate.expect(perf_counter() - started, 4 * size)
        if size > foreseen:
            estimate.expect_encoding(model.for_engine, size - foreseen)
        return conversation, prompt

    def pictures(self, conversation: Conversation) -> Pictures | None:
        if not (sources := conversation.pictures):
            return None
        estimate = self.estimate
        # What a library does with a client's file has no certain bound.
        estimate.require_worker()
        lengths = [len(source.url) for source in sources]
        estimate.expect(len(sources) * _SECONDS_PER_HEADER, _MEMORY_FOR_A_HEADER)
        estimate.expect_each(sum(lengths), rates.TEXT_BYTE)
        # Pillow turns EXIF data into objects, one picture at a time.
        metadata = [min(length, MOST_METADATA) for length in lengths]
        estimate.expect(sum(metadata) * rates.VALUE.seconds, max(metadata) * rates.JSON_BYTE.memory)
        found = Pictures(self.model.for_engine, sources, lambda pixels: estimate.expect_each(pixels, _PIXEL))
        # Each has an id, and a flag in its picture's mask.
        estimate.expect_each(found.tokens, rates.ID, rates.ID_JSON + len("false,"))
        return found

    def ids(self, api: Api, request: Request, add_special_tokens: bool = False) -> Ids:
        """With the tokens of its pictures."""
        conversation, prompt = self.prompt(api, request)
        ids = self.model.for_engine.encode(prompt, add_special_tokens and self.model.engine.makes_text)
        return pictures.expand(ids) if (pictures := self.pictures(conversation)) else ids

    def count(self, chat: Chat, add_special_tokens: bool = False, pair: str | None = None) -> int:
        """How many ids there are. Only a chat with pictures has them listed."""
        conversation, prompt = self.prompt("chat", chat)
        adds, pictures = add_special_tokens and self.model.engine.makes_text, self.pictures(conversation)
        if pair is not None:
            self._check_pair(pictures)
            self.estimate.expect_encoding(self.model.for_engine, self.size)
        if pictures:
            return len(pictures.expand(self.model.for_engine.encode(prompt, adds)))
        return encode.count(self.model.for_engine, prompt, adds, pair=pair)

    def encoding(
        self, chat: Chat, add_special_tokens: bool, pair: Any, locates: bool, **truncating: Any
    ) -> Encoding:
        """`locates` says whether its tokens or offsets will be read."""
        compiled, (conversation, prompt) = self.model.for_engine, self.prompt("chat", chat)
        if self.pictures(conversation):
            message = "A chat with pictures takes no `return`, `truncate` or `pair`"
            raise Failure(400, message, "messages", "unsupported_part")
        self.estimate.expect_encoding(compiled, prompts.size(prompt) + self.size, offsets=locates)
        adds = add_special_tokens and self.model.engine.makes_text
        if pair is None:
            return encode.full_spans(compiled, prompt, adds, **truncating)
        self._check_pair(None)
        return encode.full(
            compiled, prompts.text(compiled, prompt), adds, pair=pair, locates=False, **truncating
        )

    def _check_pair(self, pictures: Pictures | None) -> None:
        if self.untrusted or pictures or not self.model.engine.makes_text:
            raise InputError("`pair` goes only with a trusted chat of text that a template renders", "pair")

    def traced(
        self, api: Api, request: Request, messages: list[Message]
    ) -> tuple[Conversation, authors.TracedChat, Pictures | None]:
        """`messages` are the request's, as a chat has them."""
        model, estimate = self.model, self.estimate
        # A traced template is compiled and run without a meter.
        estimate.require_worker()
        prompt = self.prompt(api, request)[1] if self.untrusted else None
        conversation = self.conversation(api, request)
        if self.size:
            estimate.expect_each(len(messages), rates.ITEM)
            estimate.expect_encoding(model.for_engine, self.size, offsets=True)
        started = perf_counter()
        chat = authors.TracedChat(model.for_engine, model.engine.renderer, conversation, messages, prompt)
        if self.size:
            estimate.expect(perf_counter() - started)
            estimate.expect_each(len(chat.trace.text), rates.TEXT_BYTE)
            estimate.expect_each(len(chat.ids), rates.ID, rates.ID_JSON)
        return conversation, chat, self.pictures(conversation)

    def labelled(self, chat: Chat, needs_mask: bool = True) -> authors.ChatEncoding:
        _, traced, pictures = self.traced("chat", chat, chat.messages)
        return traced.encoding(pictures, needs_mask)

    def next_turn(self, chat: Chat, known: int) -> Ids:
        """The ids of what follows the first `known` of the chat's messages."""
        authors.check_answered(chat.messages[:known])
        with authors.naming_new_messages(known):
            _, traced, pictures = self.traced("chat", chat, chat.messages)
        return traced.next_turn(known, pictures)

    def fit(self, api: Api, request: Request, limit: int, count: Callable[[Any], int]) -> fitting.Fitted:
        """`count` gives the length of a shortened request."""
        estimate = self.estimate
        before = estimate.memory

        def alone(step: Callable[[Any], T]) -> Callable[[Any], T]:
            """Each try has given its memory back before the next."""

            def tried(part: Request) -> T:
                most, estimate.memory = estimate.memory, before
                try:
                    return step(part)
                finally:
                    estimate.memory = max(most, estimate.memory)

            return tried

        return fitting.fit(request, limit, alone(count), alone(lambda whole: self.conversation(api, whole)))

    def simple_ids(self, messages: list[Message], reply: int) -> Ids:
        """`ids` for the messages of a `SimpleChat`. `reply` is what the reply holds besides, in bytes.

        Calling few functions matters here, since a process that has just woken has cold CPU caches.
        """
        size, estimate, engine, compiled = self.size, self.estimate, self.model.engine, self.model.for_engine
        seconds, memory = len(messages) * _MESSAGE_SECONDS, len(messages) * _MESSAGE_MEMORY
        # What a short body costs before it is rendered is within any allowance, and is checked afterwards.
        foreseen = size if size > SHORT_CHAT else 0
        estimate.has_chat = True
        estimate.seconds += seconds
        estimate.memory += memory + (size - foreseen) * _BYTE_MEMORY
        if foreseen:
            estimate.expect_encoding(compiled, foreseen)
        left = estimate.seconds_left()
        budget = None if left == math.inf else Budget(left, _TEMPLATE_BYTES + 16 * size)
        started = perf_counter()
        try:
            prompt = engine.renderer.render(engine.simple_conversation(messages, budget), budget)
        except OverBudget:
            raise Exceeded from None
        length = prompts.size(prompt)
        estimate.seconds += perf_counter() - started
        estimate.memory += 4 * length + 2 * reply
        estimate.reply += reply
        estimate.expect_encoding(compiled, length - foreseen if length > foreseen else 0)
        return compiled.encode(prompt, False)

    def _budget(self) -> Budget | None:
        if (seconds := self.estimate.seconds_left()) == math.inf:
            return None
        # A template notices that its time is up within one pass over its bytes, so those are kept few.
        return Budget(seconds, int(min(self.estimate.memory_left(), _TEMPLATE_BYTES + 16 * self.size)))
