"""python examples/client.py http://localhost:8000 'Hello, world'

Needs httpx.
"""

import sys
from typing import Any

import httpx

url, text = sys.argv[1:]
# One client keeps its connection open. A new connection costs more than the tokenizing does.
client = httpx.Client(base_url=url)


def post(path: str, **fields: Any) -> Any:
    response = client.post(path, json=fields)
    if response.is_error:
        sys.exit(response.json()["error"]["message"])
    return response.json()


ids = post("/encode", text=text)["ids"]
print(ids)

# One id at a time, as a model writes them. Each reply holds only whole characters.
state = None
for token_id in ids:
    reply = post("/decode/stream", ids=[token_id], state=state)
    print(reply["text"], end="", flush=True)
    state = reply["state"]
print(post("/decode/stream", state=state, final=True)["text"])
