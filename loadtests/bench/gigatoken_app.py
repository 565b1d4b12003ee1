"""The fastest service that we could assemble from FastAPI and another tokenizer."""

import os

import gigatoken
import orjson
from fastapi import FastAPI, Request, Response

app = FastAPI()
tokenizer = gigatoken.Tokenizer(os.environ["TOKENIZER_JSON"])


@app.post("/encode")
async def encode(request: Request) -> Response:
    ids = tokenizer.encode(orjson.loads(await request.body())["text"])
    reply = orjson.dumps({"ids": ids, "count": len(ids)}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(reply, media_type="application/json")
