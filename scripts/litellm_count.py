"""Prints LiteLLM's counts for the chat on standard input. It runs in LiteLLM's own environment."""

import asyncio
import json
import os
import sys


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise PermissionError(f"LiteLLM tried to look up {arguments[0]}")
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        raise PermissionError(f"LiteLLM tried to reach {arguments[1]}")


async def main(url, key):
    sys.addaudithook(only_loopback)
    # Otherwise importing it downloads prices and lists of headers.
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
    import litellm

    chat, counts = json.load(sys.stdin), {}
    for provider, base in (("anthropic", url), ("openai", f"{url}/v1")):
        reply = await litellm.acount_tokens(f"{provider}/m", **chat, api_key=key, api_base=base)
        counts[reply.tokenizer_type] = reply.total_tokens
    print(json.dumps(counts))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
