"""A Spec as the lasting sections of a .tok file, and back."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterator

import numpy as np
import xxhash

from tokmap import _kernels
from tokmap.format import migration
from tokmap.format.container import SPEC_SECTIONS, TokFile, section_name
from tokmap.spec import ENGINE, PIPELINES, PROVENANCE, AddedToken, ModelInfo, Spec, Step


@dataclasses.dataclass
class Components:
    """All of a Spec but its arrays."""

    model: Step
    added_tokens: list[AddedToken]
    normalizers: list[Step]
    pre_tokenizers: list[Step]
    post_processors: list[Step]
    decoders: list[Step] | None
    info: ModelInfo
    parses_special_tokens: bool = True


def to_sections(spec: Spec) -> dict[str, bytes]:
    sections = _pipeline_sections(spec)
    for pipeline, other in spec.pipelines.items():
        bare = dataclasses.replace(other, info=ModelInfo(roles=other.info.roles))
        sections |= {section_name(pipeline, name): data for name, data in _pipeline_sections(bare).items()}
    return sections


def _pipeline_sections(spec: Spec) -> dict[str, bytes]:
    settings = Components(*(getattr(spec, field.name) for field in dataclasses.fields(Components)))
    offsets, text = _kernels.pack_strings([*spec.vocab])
    return {
        "settings": json.dumps(dataclasses.asdict(settings), separators=(",", ":")).encode(),
        "vocab.offsets": offsets.tobytes(),
        "vocab.text": text[: offsets[-1]],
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


def pipelines(file: TokFile) -> list[str]:
    return [pipeline for pipeline in PIPELINES if section_name(pipeline, "settings") in file.sections]


def read_settings(file: TokFile, pipeline: str = "") -> Components:
    import msgspec

    with trusting(file, "settings"):
        document = json.loads(file.section(section_name(pipeline, "settings")))
        migration.upgrade(document["info"], has_engine_pipeline=ENGINE in pipelines(file))
        settings = msgspec.convert(document, Components)
    if pipeline:
        settings.info = dataclasses.replace(read_settings(file).info, roles=settings.info.roles)
    return settings


def read_spec(file: TokFile, pipeline: str = "") -> Spec:
    """One pipeline alone, or else the file's own pipeline with the others in it."""

    def section(name: str) -> bytes:
        return file.section(section_name(pipeline, name))

    with trusting(file, "vocabulary"):
        text, offsets = section("vocab.text"), np.frombuffer(section("vocab.offsets"), np.uint32)
        if (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the offsets go backwards")
        vocab: list[str | None] = [
            text[start:end].decode() for start, end in itertools.pairwise(offsets.tolist())
        ]
        for id in np.frombuffer(section("vocab.gaps"), np.uint32):
            vocab[id] = None
        return Spec(
            vocab=vocab,
            merges=np.frombuffer(section("merges"), np.uint32).reshape(-1, 2),
            scores=np.frombuffer(section("scores"), np.float64),
            pipelines={} if pipeline else {name: read_spec(file, name) for name in pipelines(file)},
            **vars(read_settings(file, pipeline)),
        )


def digest(file: TokFile) -> str:
    """Of the whole Spec but its PROVENANCE, so that a new field is covered as soon as it is stored."""
    import msgspec

    state = xxhash.xxh3_64()
    for pipeline in "", *pipelines(file):
        settings = msgspec.to_builtins(read_settings(file, pipeline))
        for name in PROVENANCE:
            del settings["info"][name]
        state.update(json.dumps([pipeline, settings], sort_keys=True).encode())
        for name in sorted(SPEC_SECTIONS - {"settings"}):
            state.update(xxhash.xxh3_64_digest(file.view(section_name(pipeline, name))))
    return state.hexdigest()[:12]
