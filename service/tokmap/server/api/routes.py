"""Every route that an operation answers, and every task that a worker can be given."""

from tokmap.server.api import anthropic, dialects, responses
from tokmap.server.api.call import ErrorFormat, Operation, Route, error_reply
from tokmap.server.api.native import about, chunks, decoding, encoding, jobs, pieces, schemas, simple

ROUTES = [
    Route(
        "POST",
        "/encode",
        simple.encode,
        "Encode a text or a chat",
        schemas.EncodeRequest,
        schemas.EncodeReply,
        inline=True,
    ),
    Route(
        "POST",
        "/encode/batch",
        encoding.encode_batch,
        "Encode many texts",
        schemas.EncodeBatchRequest,
        schemas.EncodeBatchReply,
        inline=True,
    ),
    Route(
        "POST",
        "/count",
        jobs.count,
        "Count the tokens of a text or a chat",
        schemas.CountRequest,
        schemas.CountReply,
        inline=True,
    ),
    Route(
        "POST",
        "/count/batch",
        jobs.count_batch,
        "Count the tokens of many texts",
        schemas.CountBatchRequest,
        schemas.CountBatchReply,
        inline=True,
    ),
    Route(
        "POST",
        "/fit",
        jobs.fit,
        "Find the messages of a chat that fit a limit",
        schemas.FitRequest,
        schemas.FitReply,
        inline=True,
    ),
    *chunks.ROUTES,
    Route(
        "POST",
        "/decode",
        decoding.decode,
        "Decode ids",
        schemas.DecodeRequest,
        schemas.DecodeReply,
        inline=True,
    ),
    Route(
        "POST",
        "/decode/batch",
        decoding.decode_batch,
        "Decode many lists of ids",
        schemas.DecodeBatchRequest,
        schemas.DecodeBatchReply,
        inline=True,
    ),
    Route(
        "POST",
        "/decode/stream",
        decoding.decode_stream,
        "Decode ids as they are generated, in whole characters",
        schemas.DecodeStreamRequest,
        schemas.DecodeStreamReply,
        inline=True,
    ),
    Route(
        "GET",
        "/models",
        about.list_models,
        "List the served models",
        reply=schemas.ModelsReply,
        inline=True,
    ),
    Route(
        "GET", "/version", about.version, "The build that is running", reply=schemas.VersionReply, inline=True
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
        for step in (pieces.plan_encode, pieces.encode_piece, pieces.decode_piece)
    },
}
