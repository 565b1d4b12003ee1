"""Reads a request's pictures, after adding the cost of that to the request's estimate."""

from tokmap.chat import pictures
from tokmap.chat.pictures.containers import MOST_METADATA
from tokmap.chat.renderer import Conversation
from tokmap.server.api import rates
from tokmap.server.api.call import Call
from tokmap.server.models.catalog import Model

# Text in a PNG is compressed, and each of its three kinds can come to a megabyte.
_SECONDS_PER_HEADER, _MEMORY_FOR_A_HEADER = 10e-3, 4 << 20
# To decode a pixel, turn it, convert it and hash it. Pillow keeps it in four bytes.
_PIXEL = rates.Rate(200e-9, 24)


def read_pictures(call: Call, model: Model, conversation: Conversation) -> pictures.Pictures | None:
    sources = conversation.pictures
    if not sources:
        return None
    # What a library does with a client's file has no certain bound.
    call.require_worker()
    sizes = [len(source.url) for source in sources]
    call.expect(len(sources) * _SECONDS_PER_HEADER, _MEMORY_FOR_A_HEADER)
    call.expect_each(sum(sizes), rates.TEXT_BYTE)
    # Pillow turns EXIF data into objects, one picture at a time.
    metadata = [min(size, MOST_METADATA) for size in sizes]
    call.expect(sum(metadata) * rates.VALUE.seconds, max(metadata) * rates.JSON_BYTE.memory)
    found = pictures.Pictures(model.for_engine, sources, lambda pixels: call.expect_each(pixels, _PIXEL))
    # Each has an id, and a flag in its picture's mask.
    call.expect_each(found.tokens, rates.ID, rates.ID_JSON + len("false,"))
    return found
