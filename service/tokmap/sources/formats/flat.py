"""The flat tokenizer.bin: a vocabulary, special tokens and a config string, read one after another.

The config is a tokenizer.json without `model.vocab`, as tokmap.export writes it.
"""

from dataclasses import dataclass
from typing import Any

from tokmap.errors import SourceError
from tokmap.format import migration
from tokmap.sources import vocabulary
from tokmap.sources.documents import checked, show, usable_length
from tokmap.sources.formats import tokenizer_json
from tokmap.spec import MAX_IDS, AddedToken, ModelInfo, Spec


@dataclass
class Flat:
    max_length: int | None
    entries: list[tuple[str, int]]
    special_tokens: list[tuple[str, int]]
    config: bytes


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.data) - self.at:
            raise SourceError(f"is a truncated or damaged flat file: {size} bytes are due at byte {self.at}")
        self.at += size
        return self.data[self.at - size : self.at]

    def integer(self) -> int:
        return int.from_bytes(self.take(8), "little", signed=True)

    def entries(self) -> list[tuple[str, int]]:
        count = self.integer()
        if not 0 <= count <= MAX_IDS:
            raise SourceError(f"is a damaged flat file: it claims {count:,} tokens; the limit is {MAX_IDS:,}")
        try:
            entries = [(self.take(self.integer()).decode(), self.integer()) for _ in range(count)]
        except UnicodeDecodeError as error:
            raise SourceError(
                f"is a damaged flat file: the token before byte {self.at} is not UTF-8"
            ) from error
        for entry in entries:
            vocabulary.check_id(*entry)
        return entries


def parse(data: bytes) -> Flat:
    reader = _Reader(data)
    flat = Flat(usable_length(reader.integer()), reader.entries(), reader.entries(), b"")
    if reader.at < len(data):
        flat.config = reader.take(reader.integer())
    if reader.at < len(data):
        raise SourceError(f"is a damaged flat file: {len(data) - reader.at:,} bytes follow its config")
    return flat


def with_pipeline(flat: Flat, config: dict[str, Any]) -> Spec:
    """The flat file's vocabulary, under a config that has none."""
    added = tokenizer_json.added_tokens(config.get("added_tokens", []))
    outside: list[int] = checked(list[int], config.get("ids_outside_model", []), "ids_outside_model")
    tokens = _by_id(flat.entries)
    for token_id in outside:
        tokens.pop(token_id, None)

    model = dict(config["model"])
    if model.get("type") == "Unigram":
        scores = model.get("scores")
        if not isinstance(scores, list) or sorted(tokens) != list(range(len(scores))):
            raise SourceError("the Unigram model in its config needs `scores`, one for each id")
        model["vocab"] = [[tokens[token_id], score] for token_id, score in enumerate(scores)]
    else:
        model["vocab"] = {token: token_id for token_id, token in sorted(tokens.items())}
    spec = tokenizer_json.build(config | {"model": model, "added_tokens": []})
    for name, kind in ("unk_score", float), ("float32", bool), ("unmerged", list[str]):
        if name in model:
            spec.model[name] = checked(kind, model[name], name)
    vocabulary.place_tokens(spec, added)
    spec.info = _info(config.get("model_info", {}))
    return completed(flat, spec)


def _info(stored: object) -> ModelInfo:
    """An earlier release may have exported it."""
    info: dict[str, Any] = checked(dict, stored, "model_info")
    try:
        migration.upgrade(info, has_engine_pipeline=False)
    except (AttributeError, TypeError) as error:
        raise SourceError(f"model_info is malformed: {error}") from error
    return checked(ModelInfo, info, "model_info")


def completed(flat: Flat, spec: Spec) -> Spec:
    """`spec`, which must agree with the flat file on every id, with the tokens that only the file has."""
    tokens = _by_id(flat.entries + flat.special_tokens)
    known = {token_id: token for token_id, token in enumerate(spec.vocab) if token is not None}
    if absent := known.keys() - tokens.keys():
        raise SourceError(f"its config has the token {show(known[min(absent)])}, which it lacks")
    known |= {token.id: token.content for token in spec.added_tokens}
    for token_id, token in tokens.items():
        if known.get(token_id, token) != token:
            raise SourceError(
                f"id {token_id} is {show(token)} in it, but {show(known[token_id])} in its config"
            )

    added = {token.id for token in spec.added_tokens}
    special = {token_id for _, token_id in flat.special_tokens}
    further = [
        AddedToken(token, token_id, special=token_id in special, normalized=token_id not in special)
        for token_id, token in tokens.items()
        if token and token_id not in added and (token_id in special or token_id not in known)
    ]
    vocabulary.place_tokens(spec, spec.added_tokens + further)
    spec.info.max_length = flat.max_length or usable_length(spec.info.max_length)
    return spec


def _by_id(entries: list[tuple[str, int]]) -> dict[int, str]:
    tokens: dict[int, str] = {}
    for token, token_id in entries:
        if tokens.setdefault(token_id, token) != token:
            raise vocabulary.shared_id(tokens[token_id], token, token_id)
    return tokens
