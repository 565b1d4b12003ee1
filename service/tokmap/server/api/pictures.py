"""A request's pictures, read within its estimate."""

from tokmap.chat import pictures
from tokmap.chat.renderer import Chat
from tokmap.server.api.call import Call
from tokmap.server.catalog import Model

_SECONDS_PER_PICTURE = 1e-3
# Text in a PNG is compressed, and each of its three kinds can come to a megabyte.
_MEMORY_PER_PICTURE = 4 << 20
# For each character of a URL. The worst is a header made of tiny pieces.
_SECONDS_PER_CHARACTER = 500e-9
_MEMORY_PER_CHARACTER = 4
# An id, and its flag in is_embed.
_REPLY_PER_TOKEN = 14
_MEMORY_PER_TOKEN = 32
_SECONDS_PER_TOKEN = 40e-9


def read_pictures(call: Call, model: Model, chat: Chat) -> pictures.Pictures | None:
    """For a chat that has been rendered."""
    sources = pictures.find(model.for_engine, chat)
    if not sources:
        return None
    # What a library does with a client's file has no certain bound.
    call.require_worker()
    size = sum(len(source.url) for source in sources)
    call.expect(
        len(sources) * _SECONDS_PER_PICTURE + size * _SECONDS_PER_CHARACTER,
        _MEMORY_PER_PICTURE + size * _MEMORY_PER_CHARACTER,
    )
    found = pictures.Pictures(model.for_engine, sources)
    tokens = found.tokens
    call.expect(tokens * _SECONDS_PER_TOKEN, tokens * _MEMORY_PER_TOKEN, tokens * _REPLY_PER_TOKEN)
    return found
