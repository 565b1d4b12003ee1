"""The most that encoding can cost, whatever the text. Ordinary text costs a small part of it.

The figures follow from the sizes of the kernels' buffers, and from their times on the worst texts known,
with a margin for slower machines.
"""

import math
from typing import Any, NamedTuple

from tokmap._kernels import Kernels

# What a call may need however short its text.
FIXED_SCRATCH = 1 << 20


class Costs(NamedTuple):
    """For each byte of the text in UTF-8."""

    # Infinite where a pattern runs in the regex library.
    nanoseconds: float
    # What `_kernels.limit_scratch` counts.
    scratch: float
    scratch_with_offsets: float
    ids: float


# Nanoseconds and bytes, for each byte that a stage writes or is given. The worst is one huge word.
_REWRITE, _SPLIT = (30, 20), (20, 24)
_MODELS = {"BPE": (250, 52), "Unigram": (100, 28), "WordPiece": (100, 12), "WordLevel": (20, 12)}
_TRACED_REWRITE, _LOCATED_TOKEN = 24, 42
# A buffer grows by half.
_SPARE = 1.5


def worst_case(kernels: Kernels, plan: dict[str, Any]) -> Costs:
    size, time, scratch, traced = 1.0, 10.0, 4.0, 1.0
    for growth in kernels.step_growths():
        step_time, step_scratch = _REWRITE if growth else _SPLIT
        size *= growth or 1
        time += size * step_time
        scratch += size * step_scratch
        traced += size * _TRACED_REWRITE if growth else 0
    marked, ids = _symbols(kernels, plan["model"])
    model_time, model_scratch = _MODELS[plan["model"]["kind"]]
    time += size * ids * model_time
    scratch += size * marked * (1 + model_scratch)
    located = scratch + traced + size * marked * _LOCATED_TOKEN
    scratch += traced if plan["needs_sources"] or plan["normalized_tokens"] else 0
    return Costs(math.inf if kernels.uses_regex else time, _SPARE * scratch, _SPARE * located, size * ids)


def _symbols(kernels: Kernels, plan: dict[str, Any]) -> tuple[int, int]:
    """For a byte of a word, the room that the model makes and the symbols that it starts from."""
    marker = plan["marker"] or " "
    affixes = len(f"{plan.get('prefix') or ''}{plan.get('suffix') or ''}".encode())
    spelled = 1 + affixes * ("byte_tokens" in plan)
    marked = (len(marker.encode()) + plan["marks_every_word"]) * spelled
    is_one_symbol = not affixes and kernels.find_token(marker.encode()) is not None
    return marked, 1 + plan["marks_every_word"] if is_one_symbol else marked
