"""The limits on a request's items and tokens."""

from collections.abc import Sequence

from tokmap.engines.requests.errors import Failure
from tokmap.engines.requests.reading.bodies import overlong_list
from tokmap.runtime.costs import rates
from tokmap.server.api.call import Call
from tokmap.server.config.settings import Settings

_ITEMS_WORTH_COUNTING = 200_000
# The shortest message takes about this much, as it is parsed, rewritten, rendered and encoded.
_MESSAGE_MEMORY = 1024


def check_batch(settings: Settings, size: int, param: str, pairs: Sequence[object] | None = None) -> None:
    if size > (limit := settings.max_batch_size):
        raise Failure(413, f"`{param}` has more than {limit} items (--max-batch-size)", param)
    if pairs is not None and len(pairs) != size:
        raise Failure(400, f"`pairs` has {len(pairs)} items, but `texts` has {size}", "pairs")


def check_unparsed_batch(call: Call, param: str, item_mark: bytes) -> None:
    """Millions of tiny items would take hundreds of megabytes to parse. Each needs an `item_mark`."""
    limit, body = call.settings.max_batch_size, call.body
    if len(body) > _ITEMS_WORTH_COUNTING and body.count(item_mark) > _ITEMS_WORTH_COUNTING:
        names = (param, "pairs") if param == "texts" else (param,)
        if name := overlong_list(body, names, limit):
            check_batch(call.settings, limit + 1, name)


def check_unparsed_chat(call: Call) -> None:
    """Refuses more messages than the memory could hold, before any is kept."""
    most = call.settings.max_memory // _MESSAGE_MEMORY
    if len(call.body) > 3 * most and call.body.count(b"{") > most:
        call.require_worker()
        # One at a time, since an `input` that is no list would end the count of `messages`.
        if any(overlong_list(call.body, (name,), most) for name in ("messages", "input")):
            message = f"The chat has more than {most} messages, too many for the memory (--max-memory)"
            raise Failure(413, message, "messages")


def check_padding(settings: Settings, size: int, width: int, name: str = "pad") -> None:
    """For a padded batch, or the `overflowing` windows of one text."""
    if size * width > (limit := settings.max_padded_tokens):
        message = f"`{name}` makes {size} x {width} tokens, over {limit} (--max-padded-tokens)"
        raise Failure(413, message, "pad" if name == "pad" else "return")


def check_details(call: Call, tokens: int, param: str) -> None:
    """Before tokens are spelled out or located, which costs many times what finding their ids does."""
    if tokens > (limit := call.settings.max_detailed_tokens):
        raise Failure(413, f"`{param}` covers {tokens} tokens, over {limit} (--max-detailed-tokens)", param)
    call.expect_each(tokens, rates.VALUE)
    call.expect_parts(tokens * 64)
