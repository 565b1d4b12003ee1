"""The table of routes, and the table of all the functions that a worker can be asked to run."""

from tokmap.server.api import conversations, relay
from tokmap.server.api.call import ErrorFormat, Operation, Route, error_reply
from tokmap.server.api.native import (
    about,
    chunks,
    decoding,
    encoding,
    following,
    jobs,
    pieces,
    schemas,
    simple,
)
from tokmap.server.api.protocols import anthropic, dialects, responses

ROUTES = [
    Route(
        "POST",
        "/encode",
        simple.encode,
        "Encode a text or a chat",
        schemas.EncodeRequest,
        schemas.EncodeReply,
    ),
    Route(
        "POST",
        "/encode/batch",
        encoding.encode_batch,
        "Encode many texts",
        schemas.EncodeBatchRequest,
        schemas.EncodeBatchReply,
    ),
    Route(
        "POST",
        "/count",
        jobs.count,
        "Count the tokens of a text or a chat",
        jobs.CountRequest,
        jobs.CountReply,
    ),
    Route(
        "POST",
        "/count/batch",
        jobs.count_batch,
        "Count the tokens of many texts",
        schemas.CountBatchRequest,
        schemas.CountBatchReply,
    ),
    *conversations.ROUTES,
    *chunks.ROUTES,
    Route("POST", "/decode", decoding.decode, "Decode ids", schemas.DecodeRequest, schemas.DecodeReply),
    Route(
        "POST",
        "/decode/batch",
        decoding.decode_batch,
        "Decode many lists of ids",
        schemas.DecodeBatchRequest,
        schemas.DecodeBatchReply,
    ),
    Route(
        "POST",
        "/decode/stream",
        decoding.decode_stream,
        "Decode ids as they are generated, in whole characters",
        schemas.DecodeStreamRequest,
        schemas.DecodeStreamReply,
    ),
    Route("GET", "/models", about.list_models, "List the served models", reply=schemas.ModelsReply),
    Route("GET", "/version", about.version, "The build that is running", reply=schemas.VersionReply),
    Route(
        "GET",
        "/engine",
        following.report,
        "Whether the ids agree with the live engine's",
        reply=following.EngineReport,
    ),
    *dialects.ROUTES,
    *anthropic.ROUTES,
    *responses.ROUTES,
]

# By path for a route, else by the function's name.
TASKS: dict[str, tuple[Operation, ErrorFormat]] = {
    **{route.path: (route.operation, route.error) for route in ROUTES},
    **{
        step.__name__: (step, error_reply)
        for step in (
            pieces.plan_encode,
            pieces.encode_piece,
            pieces.count_piece,
            pieces.decode_piece,
            relay.restate,
            relay.reword,
        )
    },
}
