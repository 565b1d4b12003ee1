"""A request's pictures, read within its estimate."""

from tokmap.chat import pictures
from tokmap.chat.pictures.containers import MOST_METADATA
from tokmap.chat.renderer import Conversation
from tokmap.server.api.call import Call
from tokmap.server.models.catalog import Model

# Text in a PNG is compressed, and each of its three kinds can come to a megabyte.
_SECONDS_PER_PICTURE = 10e-3
_MEMORY_FOR_A_HEADER = 4 << 20
# For each character of a URL.
_SECONDS_PER_CHARACTER = 20e-9
_MEMORY_PER_CHARACTER = 4
# And for each that can be EXIF data, which Pillow turns into objects.
_SECONDS_PER_METADATA = 2e-6
_MEMORY_PER_METADATA = 40
# An id, and its flag in is_embed.
_REPLY_PER_TOKEN = 14
_MEMORY_PER_TOKEN = 32
_SECONDS_PER_TOKEN = 40e-9


def read_pictures(call: Call, model: Model, conversation: Conversation) -> pictures.Pictures | None:
    sources = conversation.pictures
    if not sources:
        return None
    # What a library does with a client's file has no certain bound.
    call.require_worker()
    size = sum(len(source.url) for source in sources)
    metadata = [min(len(source.url), MOST_METADATA) for source in sources]
    call.expect(
        len(sources) * _SECONDS_PER_PICTURE
        + size * _SECONDS_PER_CHARACTER
        + sum(metadata) * _SECONDS_PER_METADATA,
        _MEMORY_FOR_A_HEADER + size * _MEMORY_PER_CHARACTER + max(metadata) * _MEMORY_PER_METADATA,
    )
    found = pictures.Pictures(model.for_engine, sources)
    tokens = found.tokens
    call.expect(tokens * _SECONDS_PER_TOKEN, tokens * _MEMORY_PER_TOKEN, tokens * _REPLY_PER_TOKEN)
    return found
