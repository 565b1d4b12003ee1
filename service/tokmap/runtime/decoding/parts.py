"""Decoding a long list of ids a part at a time, so that the whole text is never held."""

import codecs
import itertools
from collections.abc import Iterable, Iterator

from tokmap._kernels import Kernels
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids

_MOST_IDS = 1 << 16


def decode_in_parts(
    model: CompiledModel, ids: Iterable[int], skip_special_tokens: bool = True, part_bytes: int = 1 << 18
) -> Iterator[str]:
    """Parts that join to the whole decode. Bad ids are refused at once, before the first part is asked for.

    The text is one part if later ids may change earlier text, and a run of byte tokens is never parted.
    """
    kernels, decoder = model.kernels, model.plan["decoder"]
    kept = kernels.without_skipped(ids, skip_special_tokens)
    if not decoder["pieces"] or decoder["stream_context"] <= 0:
        return iter([kernels.decode(kept, False)])
    runs = _runs(kernels, kept, part_bytes, decoder["stream_context"])
    if not decoder["repairs_at_end"]:
        return (kernels.decode(both, False)[len(kernels.decode(before, False)) :] for before, both in runs)
    parts = (
        kernels.decode(both, False, True)[len(kernels.decode(before, False, True)) :] for before, both in runs
    )
    return codecs.iterdecode(parts, "utf-8", "replace")


def _runs(kernels: Kernels, ids: Ids, part_bytes: int, context: int) -> Iterator[tuple[Ids, Ids]]:
    """For each run of ids, the few before it, alone and with it."""
    start = 0
    while start < len(ids):
        count = _MOST_IDS
        while count > 1 and kernels.decoded_size(ids[start : start + count]) > part_bytes:
            count //= 2
        end = next(at for at in itertools.count(start + count) if not _is_byte_token(kernels, ids, at))
        first = max(start - context, 0)
        yield ids[first:start], ids[first:end]
        start = end


def _is_byte_token(kernels: Kernels, ids: Ids, at: int) -> bool:
    return at < len(ids) and (kernels.id_to_token(ids[at]) or "").startswith("<0x")
