"""Extracts the ids from the reply of any route that gives some, and finds where two such replies differ."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

_ABSENT = Raw(b"null")


class NoAnswer(Exception):
    """The engine gave nothing usable. The message holds none of its reply, which could quote a user."""


class Disagreement(msgspec.Struct, kw_only=True):
    """Where tokmap's answer and the engine's part. It holds none of a user's text."""

    request: Annotated[str, Meta(description="A probe's name, or `a sampled request`.")]
    route: str
    kind: Literal["ids", "count", "picture hashes", "refusal"]
    position: Annotated[int | None, Meta(description="Of the first token that differs.")] = None
    tokmap_id: Annotated[int | None, Meta(description="Null where the ids have ended.")] = None
    engine_id: int | None = None
    tokmap_count: int | None = None
    engine_count: int | None = None

    def __str__(self) -> str:
        if self.kind == "refusal":
            return f"the engine answers {self.request} on {self.route}, and tokmap refuses it"
        if self.kind != "ids":
            return f"{self.request} on {self.route} differs in its {self.kind}"
        return (
            f"{self.request} on {self.route} has the id {self.tokmap_id} at position {self.position}, "
            f"and the engine has {self.engine_id}"
        )


class _Features(msgspec.Struct):
    mm_hashes: Any = None


class Result(msgspec.Struct):
    """Of one prompt. A route fills one of the first three. No id is an object until `ids` is called."""

    token_ids: Raw = _ABSENT
    tokens: Raw = _ABSENT
    input_tokens: int | None = None
    features: _Features | None = None
    # Of ids that were decoded.
    prompt: Raw = _ABSENT
    text: Raw = _ABSENT

    @property
    def spelled(self) -> Raw:
        """The ids as JSON."""
        return self.tokens if self.token_ids == _ABSENT else self.token_ids

    @property
    def count(self) -> int:
        """For a metric: the ids are not checked."""
        is_listed = self.spelled != _ABSENT and len(self.spelled) > 2
        return self.input_tokens or is_listed * (bytes(self.spelled).count(b",") + 1)

    def ids(self) -> list[int]:
        """Those of SGLang's batch of prompts are joined. A route for counting gives none."""
        try:
            is_count = self.input_tokens is not None and self.spelled == _ABSENT
            given = [] if is_count else _read_ids(self.spelled)
        except msgspec.DecodeError:
            raise NoAnswer("its reply holds no ids") from None
        return [id for each in given for id in (each if isinstance(each, list) else (each,))]


_read_ids = msgspec.json.Decoder(list[int | list[int]]).decode
_decode = msgspec.json.Decoder(Result | list[Result]).decode


def read(path: str, body: bytes) -> list[Result]:
    try:
        results = _decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        results = []
    listed = results if isinstance(results, list) else [results]
    if not listed or Result() in listed:
        raise NoAnswer(f"its reply to {path} holds no ids")
    return listed


def compare(request: str, route: str, ours: list[Result], theirs: list[Result]) -> Disagreement | None:
    found = Disagreement(request=request, route=route, kind="count")
    if len(ours) != len(theirs):
        return found
    for our, their in zip(ours, theirs, strict=True):
        our_ids, their_ids = our.ids(), their.ids()
        found.tokmap_count, found.engine_count = (
            our.input_tokens or len(our_ids),
            their.input_tokens or len(their_ids),
        )
        if our_ids != their_ids:
            pairs = zip([*our_ids, None], [*their_ids, None], strict=False)
            found.kind = "ids"
            found.position, (found.tokmap_id, found.engine_id) = next(
                (at, pair) for at, pair in enumerate(pairs) if pair[0] != pair[1]
            )
            return found
        if found.tokmap_count != found.engine_count:
            return found
        if (our.features or _Features()) != (their.features or _Features()):
            found.kind = "picture hashes"
            return found
    return None
