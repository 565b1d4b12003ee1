"""Spec to tables: one module per stage. Each adds its arrays and returns its part of the plan."""

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import orjson

from tokmap import _kernels, outputs
from tokmap.compiler import added, decoders, normalizers
from tokmap.compiler.model import kinds
from tokmap.compiler.split import pre_tokenizers
from tokmap.compiler.tables import Plan, Tables
from tokmap.compiler.vocabulary import Vocabulary
from tokmap.errors import UnsupportedError
from tokmap.format import container, spec_sections
from tokmap.runtime import postprocess
from tokmap.spec import MAX_IDS, MAX_MERGES, Spec

Progress = Callable[[str], None]


def write(spec: Spec, output: str | os.PathLike[str], progress: Progress | None = None) -> None:
    image, _ = build(spec, progress)
    if progress:
        progress(f"Writing {os.fspath(output)}")
    outputs.write(output, image)


def build(spec: Spec, progress: Progress | None = None) -> tuple[bytes, container.Sections]:
    """The bytes of a .tok file, and where its sections are."""
    report = progress or (lambda _: None)
    tables = Tables()
    plans = {"": _plan(spec, tables, report)}
    for pipeline, other in spec.pipelines.items():
        report(f"Building the {pipeline} pipeline")
        shared = plans[""] if _encode_alike(spec, other) else None
        try:
            plans[pipeline] = _plan(other, tables, report, shared)
        except UnsupportedError as error:
            # The file's ids do not depend on another pipeline, whose facts are in the field of its name.
            refused = replace(getattr(spec.info, pipeline), refusal=str(error))
            pipelines = {name: kept for name, kept in spec.pipelines.items() if name != pipeline}
            spec = replace(spec, info=replace(spec.info, **{pipeline: refused}), pipelines=pipelines)
    documents = {
        container.section_name(pipeline, "plan"): orjson.dumps(plan) for pipeline, plan in plans.items()
    }
    return container.pack(spec_sections.to_sections(spec), documents | tables.used_by(plans))


def _encode_alike(first: Spec, second: Spec) -> bool:
    """Whether they differ only in what `_plan` adds to `_encoder`."""
    parts = "model", "added_tokens", "normalizers", "pre_tokenizers", "decoders", "vocab"
    return (
        all(getattr(first, part) == getattr(second, part) for part in parts)
        and np.array_equal(first.merges, second.merges)
        and np.array_equal(first.scores, second.scores)
    )


def _plan(spec: Spec, tables: Tables, report: Progress, shared: Plan | None = None) -> Plan:
    own = _template(spec, tables) | {"parses_special_tokens": spec.parses_special_tokens}
    return (shared or _encoder(spec, tables, report)) | own


def _encoder(spec: Spec, tables: Tables, report: Progress) -> Plan:
    highest_id = max([len(spec.vocab) - 1, *(token.id for token in spec.added_tokens)])
    if highest_id >= MAX_IDS or len(spec.merges) > MAX_MERGES:
        raise UnsupportedError(f"a tokenizer may have at most {MAX_IDS} ids and {MAX_MERGES} merges")

    report("Building the text pipeline")
    normalizers.check_order(spec.normalizers, spec.pre_tokenizers)
    front = pre_tokenizers.arrange(spec)
    vocabulary = Vocabulary(spec, front.takes_bytes)
    splits, split_path = pre_tokenizers.lower(front, vocabulary, tables)
    plan: Plan = {"split": split_path, "pre_tokenizers": splits}
    plan["needs_sources"] = pre_tokenizers.needs_sources(splits, bool(front.normalizers))
    plan["normalizers"] = normalizers.lower(front.normalizers, tables, asks_for_first=plan["needs_sources"])
    if len(plan["normalizers"]) + len(splits) > _kernels.MAX_STEPS:
        raise UnsupportedError(f"a pipeline may have at most {_kernels.MAX_STEPS} steps")
    spellings = added.spell(spec.added_tokens, plan["normalizers"], tables)
    plan |= added.lower(spec, spellings, tables)

    report(f"Building the {spec.model['type']} tables for {len(spec.vocab):,} tokens")
    plan["model"], plan["names"] = kinds.lower(vocabulary, front, tables)

    report("Building the decoder")
    plan["decoder"] = decoders.lower(spec, spellings, tables)
    return plan


def _template(spec: Spec, tables: Tables) -> Plan:
    """The kernels add the template's ids themselves when it has the text exactly once."""
    parts, bare = (postprocess.layout(spec.post_processors, False, special) for special in (True, False))
    places = [at for at, part in enumerate(parts) if part.text is not None]
    return {
        "plain_template": len(places) == len(bare) == 1,
        "template_ids": tables.add(
            "template", np.array([part.id for part in parts if part.text is None], np.uint32)
        ),
        "ids_before": min(places, default=0),
    }
