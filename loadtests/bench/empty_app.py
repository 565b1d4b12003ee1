"""The least that a FastAPI service can be: the yardstick for start-up."""

from fastapi import FastAPI

app = FastAPI()


@app.post("/encode")
async def encode() -> None:
    pass
