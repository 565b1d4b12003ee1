"""Every route that an operation answers, and every task that a worker can be given."""

from tokmap.server import dialects, operations, pieces, schemas
from tokmap.server.operation import ErrorFormat, Operation, Route, error_reply

ROUTES = [
    Route(
        "POST",
        "/encode",
        operations.encode,
        "Encode a text or a chat",
        schemas.EncodeRequest,
        schemas.EncodeReply,
    ),
    Route(
        "POST",
        "/encode/batch",
        operations.encode_batch,
        "Encode many texts",
        schemas.EncodeBatchRequest,
        schemas.EncodeBatchReply,
    ),
    Route(
        "POST",
        "/count",
        operations.count,
        "Count the tokens of a text or a chat",
        schemas.CountRequest,
        schemas.CountReply,
    ),
    Route("POST", "/decode", operations.decode, "Decode ids", schemas.DecodeRequest, schemas.DecodeReply),
    Route(
        "POST",
        "/decode/batch",
        operations.decode_batch,
        "Decode many lists of ids",
        schemas.DecodeBatchRequest,
        schemas.DecodeBatchReply,
    ),
    Route(
        "POST",
        "/decode/stream",
        operations.decode_stream,
        "Decode ids as they are generated, in whole characters",
        schemas.DecodeStreamRequest,
        schemas.DecodeStreamReply,
    ),
    Route("GET", "/models", operations.list_models, "List the served models", reply=schemas.ModelsReply),
    *dialects.ROUTES,
]

# By path for a route, else by the function's name.
TASKS: dict[str, tuple[Operation, ErrorFormat]] = {
    **{route.path: (route.operation, route.error) for route in ROUTES},
    **{
        step.__name__: (step, error_reply)
        for step in (pieces.plan_encode, pieces.encode_piece, pieces.decode_piece)
    },
}
