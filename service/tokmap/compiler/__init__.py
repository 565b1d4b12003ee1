"""Spec to tables: one module per stage. Each adds its arrays and returns its part of the plan."""

import os
from collections.abc import Callable

import numpy as np
import orjson

from tokmap import _kernels
from tokmap.compiler import added, decoders, normalizers
from tokmap.compiler.model import kinds
from tokmap.compiler.split import pre_tokenizers
from tokmap.compiler.tables import Plan, Tables
from tokmap.errors import UnsupportedError
from tokmap.format import container, spec_sections
from tokmap.runtime import postprocess
from tokmap.spec import MAX_IDS, MAX_MERGES, Spec

Progress = Callable[[str], None]


def write(spec: Spec, output: str | os.PathLike[str], progress: Progress | None = None) -> None:
    image, _ = build(spec, progress)
    if progress:
        progress(f"Writing {os.fspath(output)}")
    container.write(output, image)


def build(spec: Spec, progress: Progress | None = None) -> tuple[bytes, container.Sections]:
    """The bytes of a .tok file, and where its sections are."""
    report = progress or (lambda _: None)
    highest_id = max([len(spec.vocab) - 1, *(token.id for token in spec.added_tokens)])
    if highest_id >= MAX_IDS or len(spec.merges) > MAX_MERGES:
        raise UnsupportedError(f"a tokenizer may have at most {MAX_IDS} ids and {MAX_MERGES} merges")
    tables = Tables()

    report("Building the text pipeline")
    normalizers.check_order(spec.normalizers, spec.pre_tokenizers)
    front = pre_tokenizers.arrange(spec)
    splits, split_path = pre_tokenizers.lower(front, spec, tables)
    plan: Plan = {"split": split_path, "pre_tokenizers": splits}
    plan["needs_sources"] = pre_tokenizers.needs_sources(splits, bool(front.normalizers))
    plan["normalizers"] = normalizers.lower(front.normalizers, tables, asks_for_first=plan["needs_sources"])
    if len(plan["normalizers"]) + len(splits) > _kernels.MAX_STEPS:
        raise UnsupportedError(f"a pipeline may have at most {_kernels.MAX_STEPS} steps")
    spellings = added.spell(spec.added_tokens, plan["normalizers"], tables)
    plan |= added.lower(spec.added_tokens, spellings, tables)
    plan |= _template(spec, tables)

    report(f"Building the {spec.model['type']} tables for {len(spec.vocab):,} tokens")
    plan["model"], plan["names"] = kinds.lower(spec, front, tables)

    report("Building the decoder")
    plan["decoder"] = decoders.lower(spec, spellings, tables)
    return container.pack(
        spec_sections.to_sections(spec), {"plan": orjson.dumps(plan), **tables.used_by(plan)}
    )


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
