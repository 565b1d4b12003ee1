"""Tells any process whether a reply must go through the front, which alone talks to the live engine.

That is so when the engine must answer in tokmap's place, or when the front wants a real request to compare.
"""

from tokmap.engines.live import APIS
from tokmap.server.api.call import Reply
from tokmap.server.models.catalog import Catalog

# Whatever these routes answer stands in for an engine, unless the reply says otherwise.
_ENGINES_ROUTES = frozenset(
    {*APIS, "/tokenize", "/v1/tokenize", "/detokenize", "/v1/detokenize", "/apply-template"}
) - {"/encode", "/count"}
# The values of a model's byte in `Catalog.attention`, which is zero while the front wants nothing.
ONE_SAMPLE, EVERY_REQUEST = 1, 2


def needed(models: Catalog, path: str, reply: Reply) -> int:
    """Why the front must see this reply, as one of those values; zero if it need not."""
    byte = models.attention.get(reply.model)
    if byte is None or not (wanted := EVERY_REQUEST if reply.is_unsupported else byte[0]):
        return 0
    if wanted == ONE_SAMPLE and (reply.status != 200 or path.endswith("/detokenize")):
        return 0
    return wanted * (path in _ENGINES_ROUTES if reply.as_engine is None else reply.as_engine)
