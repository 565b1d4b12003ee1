"""A Spec as the lasting sections of a .tok file, and back."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence

import numpy as np

from tokmap.format.container import TokFile
from tokmap.spec import AddedToken, ModelInfo, Spec, Step


@dataclasses.dataclass
class Settings:
    """All of a Spec but its arrays."""

    model: Step
    added_tokens: list[AddedToken]
    normalizers: list[Step]
    pre_tokenizers: list[Step]
    post_processors: list[Step]
    decoders: list[Step] | None
    info: ModelInfo


def joined(strings: Sequence[bytes]) -> tuple[bytes, bytes]:
    """The offsets of some strings, one more than there are strings, and their bytes."""
    offsets = np.fromiter(itertools.accumulate(map(len, strings), initial=0), np.uint32, len(strings) + 1)
    return offsets.tobytes(), b"".join(strings)


def to_sections(spec: Spec) -> dict[str, bytes]:
    settings = Settings(*(getattr(spec, field.name) for field in dataclasses.fields(Settings)))
    offsets, text = joined([(token or "").encode() for token in spec.vocab])
    return {
        "settings": json.dumps(dataclasses.asdict(settings), separators=(",", ":")).encode(),
        "vocab.offsets": offsets,
        "vocab.text": text,
        "vocab.gaps": np.array(
            [id for id, token in enumerate(spec.vocab) if token is None], np.uint32
        ).tobytes(),
        "merges": spec.merges.astype(np.uint32).tobytes(),
        "scores": spec.scores.astype(np.float64).tobytes(),
    }


@contextlib.contextmanager
def trusting(file: TokFile, part: str) -> Iterator[None]:
    """Reports what a file with a right checksum and malformed contents causes as damage."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise file.damaged(f"its {part} cannot be used ({type(error).__name__}: {error})") from error


def read_settings(file: TokFile) -> Settings:
    import msgspec

    with trusting(file, "settings"):
        return msgspec.convert(json.loads(file.section("settings")), Settings)


def read_spec(file: TokFile) -> Spec:
    with trusting(file, "vocabulary"):
        text, offsets = file.section("vocab.text"), np.frombuffer(file.section("vocab.offsets"), np.uint32)
        if (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the offsets go backwards")
        vocab: list[str | None] = [
            text[start:end].decode() for start, end in itertools.pairwise(offsets.tolist())
        ]
        for id in np.frombuffer(file.section("vocab.gaps"), np.uint32):
            vocab[id] = None
        return Spec(
            vocab=vocab,
            merges=np.frombuffer(file.section("merges"), np.uint32).reshape(-1, 2),
            scores=np.frombuffer(file.section("scores"), np.float64),
            **vars(read_settings(file)),
        )
