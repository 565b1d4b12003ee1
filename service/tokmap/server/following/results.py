"""Extracts the ids from the reply of any route that gives some, and finds where two such replies differ."""

from typing import Any

import msgspec

from tokmap.server.api.native.following import Disagreement
from tokmap.server.following.link import NoAnswer


class _Features(msgspec.Struct):
    mm_hashes: Any = None


class Result(msgspec.Struct):
    """Of one prompt. Each route fills one of the first three."""

    token_ids: list[int] | None = None
    tokens: list[int | list[int]] | None = None
    input_tokens: int | None = None
    features: _Features | None = None

    def __post_init__(self) -> None:
        if self.token_ids is None and self.tokens is None and self.input_tokens is None:
            raise ValueError("no ids")

    @property
    def ids(self) -> list[int]:
        """Those of SGLang's batch of prompts are joined."""
        given: list[Any] = self.token_ids or self.tokens or []
        return [id for ids in given for id in ids] if given and type(given[0]) is list else given

    @property
    def count(self) -> int:
        return len(self.ids) if self.input_tokens is None else self.input_tokens


_decode = msgspec.json.Decoder(Result | list[Result]).decode


def read(path: str, body: bytes) -> list[Result]:
    try:
        results = _decode(body)
        listed = results if isinstance(results, list) else [results]
        if listed and all(result.count >= 0 for result in listed):
            return listed
    except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
        pass
    raise NoAnswer(f"its reply to {path} holds no ids")


def compare(request: str, route: str, ours: list[Result], theirs: list[Result]) -> Disagreement | None:
    found = Disagreement(request=request, route=route, kind="count")
    if len(ours) != len(theirs):
        return found
    for our, their in zip(ours, theirs, strict=True):
        found.tokmap_count, found.engine_count = our.count, their.count
        if our.ids != their.ids:
            pairs = zip([*our.ids, None], [*their.ids, None], strict=False)
            found.kind = "ids"
            found.position, (found.tokmap_id, found.engine_id) = next(
                (at, pair) for at, pair in enumerate(pairs) if pair[0] != pair[1]
            )
            return found
        if our.count != their.count:
            return found
        if (our.features or _Features()) != (their.features or _Features()):
            found.kind = "picture hashes"
            return found
    return None
