"""The HTTP client for one engine. It asks only that engine's URL, and bounds each reply's time and size."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

import aiohttp
import msgspec

from tokmap.verify.engine.results import NoAnswer

# For a reply that describes the engine. The largest known is a few hundred kilobytes.
_LONGEST_DESCRIPTION = 4 << 20
# For the requests that tokmap sends of its own accord.
CHECK_SECONDS = 10


class WrongKey(NoAnswer):
    pass


class Response(NamedTuple):
    status: int
    body: bytes

    @property
    def lacks_route(self) -> bool:
        # vLLM's 404 for a model that it does not have names its kind of error.
        return self.status in (403, 404, 405, 501) and b"NotFoundError" not in self.body[:1000]


class Link:
    def __init__(self, url: str, key: str | None) -> None:
        self._url, self.key = url, key
        # This session reads no proxy variable and no netrc file.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            headers={"Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            trust_env=False,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def get(self, path: str, request_id: str | None = None) -> dict[str, Any]:
        """The JSON object at `path`, or an empty one if the engine has no such route."""
        response = await self.send(path, None, CHECK_SECONDS, at_most(_LONGEST_DESCRIPTION), request_id)
        if response.lacks_route:
            return {}
        try:
            if response.status == 200:
                return msgspec.json.decode(response.body, type=dict)
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise NoAnswer(f"its {path} is not a JSON object") from None
        raise NoAnswer(f"it answers {path} with {response.status}")

    async def send(
        self,
        path: str,
        body: bytes | None,
        seconds: float,
        has_room: Callable[[int], bool],
        request_id: str | None = None,
    ) -> Response:
        """`has_room` is asked, as the reply arrives, whether that many bytes of it may be held."""
        headers = {"X-Request-Id": request_id} if request_id and request_id.isprintable() else {}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        if body is not None:
            headers["Content-Type"] = "application/json"
        request = self._session.request(
            "GET" if body is None else "POST",
            self._url + path,
            data=body and aiohttp.BytesPayload(body),
            headers=headers,
            allow_redirects=False,
        )
        received = bytearray()
        try:
            async with asyncio.timeout(seconds), request as response:
                async for chunk in response.content.iter_any():
                    if not has_room(len(received) + len(chunk)):
                        raise NoAnswer(f"its reply to {path} is longer than there is room for")
                    received += chunk
        except TimeoutError:
            raise NoAnswer(f"it did not answer {path} in {seconds:.3g} s") from None
        except aiohttp.ClientConnectorError as error:
            raise NoAnswer(f"cannot connect to it ({error.strerror or type(error).__name__})") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NoAnswer(f"its reply to {path} broke off ({type(error).__name__})") from None
        if response.status == 401:
            raise WrongKey("it wants another key; give that with --engine-key")
        if 300 <= response.status < 400:
            raise NoAnswer(f"it redirects {path}, and no redirect is followed")
        return Response(response.status, bytes(received))


def at_most(limit: int) -> Callable[[int], bool]:
    return lambda size: size <= limit
