"""SentencePiece model files, and the pipeline that one describes by itself."""

import base64
import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import build, vocabulary
from tokmap.sources.documents import show
from tokmap.sources.formats.components import check_charsmap
from tokmap.spec import MAX_IDS, NEVER_CHOSEN, Spec, Step

MAX_BYTES = 32 * 2**20

# The fields of sentencepiece_model.proto that decide ids: name -> number, type, default.
_SCHEMA: dict[str, dict[str, tuple[int, str, str | None]]] = {
    "Piece": {"piece": (1, "bytes", None), "score": (2, "float", None), "type": (3, "int32", "1")},
    "Trainer": {
        "model_type": (3, "int32", "1"),
        "treat_whitespace_as_suffix": (24, "bool", None),
        "byte_fallback": (35, "bool", None),
        "unk_id": (40, "int32", "0"),
        "bos_id": (41, "int32", "1"),
        "eos_id": (42, "int32", "2"),
        "unk_piece": (45, "bytes", "<unk>"),
        "bos_piece": (46, "bytes", "<s>"),
        "eos_piece": (47, "bytes", "</s>"),
    },
    "Normalizer": {
        "precompiled_charsmap": (2, "bytes", None),
        "add_dummy_prefix": (3, "bool", "true"),
        "remove_extra_whitespaces": (4, "bool", "true"),
        "escape_whitespaces": (5, "bool", "true"),
    },
    "Model": {
        "pieces": (1, "Piece", None),
        "trainer": (2, "Trainer", None),
        "normalizer": (3, "Normalizer", None),
    },
}
_UNKNOWN_PENALTY = 10
_ALGORITHMS = {1: "Unigram", 2: "BPE", 3: "word", 4: "character"}


class Kind(IntEnum):
    NORMAL = 1
    CONTROL = 3
    USER_DEFINED = 4


@dataclass
class Model:
    pieces: list[str]
    scores: list[float]
    kinds: list[int]
    # The unk, bos and eos pieces that the trainer reserved.
    roles: dict[str, str]
    trainer: Any
    normalizer: Any

    @property
    def charsmap(self) -> list[Step]:
        """The Precompiled step, or no step."""
        if not self.normalizer.precompiled_charsmap:
            return []
        encoded = base64.b64encode(self.normalizer.precompiled_charsmap).decode()
        check_charsmap(encoded)
        return [build.step("Precompiled", precompiled_charsmap=encoded)]


def parse(data: bytes) -> Model:
    from google.protobuf import message

    if len(data) > MAX_BYTES:
        raise UnsupportedError(f"is larger than {MAX_BYTES >> 20} MiB, the limit for a SentencePiece model")
    try:
        model = _message_class().FromString(data)
        if len(model.pieces) > MAX_IDS:
            raise UnsupportedError(f"has {len(model.pieces):,} pieces; the limit is {MAX_IDS:,}")
        pieces = [piece.piece.decode() for piece in model.pieces]
        roles = {
            role: getattr(model.trainer, f"{role}_piece").decode()
            for role in ("bos", "eos", "unk")
            if getattr(model.trainer, f"{role}_id") >= 0
        }
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise SourceError("is a truncated or damaged SentencePiece model") from error
    # The settings follow the pieces, so a file cut between two pieces parses but lacks them.
    if not (model.HasField("trainer") and model.HasField("normalizer")):
        raise SourceError("is a truncated SentencePiece model: its settings are missing")
    scores = [piece.score for piece in model.pieces]
    if not all(pieces) or not all(map(math.isfinite, scores)):
        raise SourceError("is a damaged SentencePiece model: a piece is empty or has no finite score")
    return Model(
        pieces, scores, [piece.type for piece in model.pieces], roles, model.trainer, model.normalizer
    )


def unigram(
    pieces: Sequence[str], scores: Sequence[float], unk_id: int, *, byte_fallback: bool = False
) -> Spec:
    if not 0 <= unk_id < len(pieces):
        raise SourceError(f"the unknown piece's id, {unk_id}, is not in the vocabulary")
    vocabulary.check_id(pieces[-1], len(pieces) - 1)
    model = build.step("Unigram", unk_id=unk_id, byte_fallback=byte_fallback)
    return Spec(model, list(pieces), scores=np.array(scores, np.float64))


def splits(ids: dict[str, int]) -> list[tuple[str, str]]:
    """Every way to cut a token into two tokens."""
    vocabulary.check_sizes(ids)
    return [
        (token[:cut], token[cut:])
        for token in ids
        for cut in range(1, len(token))
        if token[:cut] in ids and token[cut:] in ids
    ]


def numbered(pieces: Sequence[str]) -> dict[str, int]:
    ids = {piece: piece_id for piece_id, piece in enumerate(pieces)}
    if len(ids) < len(pieces):
        twice = next(piece for piece_id, piece in enumerate(pieces) if ids[piece] != piece_id)
        raise SourceError(f"the piece {show(twice)} is listed twice")
    return ids


def pipeline(
    model: Model,
    *,
    names: Mapping[int, str] | None = None,
    legacy: bool = True,
    normalized_tokens: bool = False,
    as_library: bool = False,
) -> Spec:
    """Follows the file's own settings.

    `names` renames placeholder pieces. Without `legacy`, only the start of a text gets the dummy prefix, and
    not what follows an added token. `normalized_tokens` says that some added token will be normalized.
    With `as_library` the ids are sentencepiece's own, where those of transformers' conversion differ.
    """
    algorithm = _ALGORITHMS.get(model.trainer.model_type, f"type {model.trainer.model_type}")
    if algorithm not in ("Unigram", "BPE"):
        raise UnsupportedError(f"a SentencePiece {algorithm} model is not supported, only Unigram and BPE")
    if model.trainer.treat_whitespace_as_suffix:
        raise UnsupportedError("SentencePiece's treat_whitespace_as_suffix is not supported")
    pieces = _renamed(model.pieces, names or {}) if algorithm == "BPE" else model.pieces
    user_defined = [
        piece for piece, kind in zip(pieces, model.kinds, strict=True) if kind == Kind.USER_DEFINED
    ]
    byte_fallback, prefix = model.trainer.byte_fallback, model.normalizer.add_dummy_prefix
    if algorithm == "BPE":
        spec = _bpe(model, pieces, whole_words=bool(user_defined))
        if as_library and user_defined:
            spec.model["unmerged"] = user_defined
    else:
        spec = unigram(pieces, model.scores, model.trainer.unk_id, byte_fallback=byte_fallback)
        if as_library:
            _score_as_library(spec, model)

    spec.normalizers = model.charsmap
    if as_library:
        spec.normalizers = [
            step | {"type": "SentencePieceMap", "kept": user_defined} for step in spec.normalizers
        ]
    if model.normalizer.remove_extra_whitespaces:
        spec.normalizers += [build.replace_regex(r"\A +| +\z", ""), build.replace_regex(" {2,}", " ")]
    escape = [build.replace(" ", build.MARKER)] if model.normalizer.escape_whitespaces else []
    if not prefix:
        spec.normalizers += escape
    elif not legacy:
        spec.normalizers += escape
        spec.pre_tokenizers = [build.metaspace("first", split=False)]
    elif escape and not normalized_tokens:
        # The same ids as the branch below, without a regex.
        spec.normalizers += [build.step("Prepend", prepend=build.MARKER), *escape]
    else:
        spec.normalizers += [*escape, build.replace_regex(rf"\A{build.MARKER}", build.MARKER * 2)]
        spec.pre_tokenizers = [build.metaspace("always", split=False)]
    if user_defined and not (as_library and algorithm == "Unigram"):
        longest_first = sorted(user_defined, key=len, reverse=True)
        spec.pre_tokenizers.append(build.isolate("|".join(map(re.escape, longest_first))))
    spec.decoders = build.marker_decoders(byte_fallback=byte_fallback, strip_prefix=prefix)
    return spec


def _score_as_library(spec: Spec, model: Model) -> None:
    """A user-defined piece competes with a bonus. No text matches a control, unknown, byte or unused one."""
    kinds = np.array(model.kinds)
    lowest = spec.scores[kinds == Kind.NORMAL].min(initial=0)
    spec.model |= {"unk_score": float(np.float32(lowest - _UNKNOWN_PENALTY)), "float32": True}
    spec.scores[kinds != Kind.NORMAL] = NEVER_CHOSEN
    for piece_id in np.flatnonzero(kinds == Kind.USER_DEFINED):
        spec.scores[piece_id] = np.float32(0.1 * (len(model.pieces[piece_id].encode()) - 1))


def _renamed(pieces: list[str], names: Mapping[int, str]) -> list[str]:
    """A piece takes its new name unless another piece keeps that name."""
    kept = {piece for piece_id, piece in enumerate(pieces) if piece_id not in names}
    free = {piece_id: name for piece_id, name in names.items() if name not in kept}
    return [free.get(piece_id, piece) for piece_id, piece in enumerate(pieces)]


def _bpe(model: Model, pieces: list[str], *, whole_words: bool) -> Spec:
    ids = numbered(pieces)
    normal = {piece: piece_id for piece, piece_id in ids.items() if model.kinds[piece_id] == Kind.NORMAL}

    def priority(pair: tuple[str, str]) -> tuple[float, int, str]:
        merged = normal[pair[0] + pair[1]]
        return -model.scores[merged], merged, pair[0]

    settings = build.bpe(
        model.roles.get("unk"),
        fuse_unk=True,
        byte_fallback=model.trainer.byte_fallback,
        ignore_merges=whole_words,
    )
    return Spec(settings, list(pieces), vocabulary.merge_ids(sorted(splits(normal), key=priority), ids))


@functools.cache
def _message_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sentencepiece.proto", syntax="proto2")
    for message_name, fields in _SCHEMA.items():
        described = file.message_type.add(name=message_name)
        for name, (number, kind, default) in fields.items():
            described.field.add(
                name=name,
                number=number,
                label=field_type.LABEL_REPEATED if name == "pieces" else field_type.LABEL_OPTIONAL,
                type=field_type.TYPE_MESSAGE if kind in _SCHEMA else f"TYPE_{kind.upper()}",
                type_name=f".{kind}" if kind in _SCHEMA else None,
                default_value=default,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
