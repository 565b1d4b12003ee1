"""Encodes a block of documents into one array, without the GIL and without an object for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tokmap._kernels import Documents
from tokmap.runtime import encode, lengths
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


class Joined(NamedTuple):
    ids: Ids
    # Where each document starts, and then where the last one ends.
    bounds: Ids

    @classmethod
    def of(cls, each: Sequence[Ids]) -> "Joined":
        bounds = np.cumsum([0, *map(len, each)], dtype=np.uint32)
        return cls(np.concatenate([np.empty(0, np.uint32), *each]), bounds)


def encode_documents(
    model: CompiledModel,
    documents: Documents,
    add_special_tokens: bool = True,
    *,
    parse_special_tokens: bool = True,
    truncate: int | bool | None = None,
    truncate_side: lengths.Side = "right",
    end_id: int | None = None,
) -> Joined:
    """`end_id` goes after each document, beyond what `truncate` allows."""
    cut = lengths.truncation(model, False, add_special_tokens, truncate, truncate_side)
    if model.kernels_add_specials and model.kernels.rewrite is None:
        flags = add_special_tokens, parse_special_tokens
        return Joined(*documents.encode(model.kernels, *flags, cut.room, cut.keeps_last, end_id))
    each = encode.batch_ids(
        model,
        documents.texts(),
        add_special_tokens,
        parse_special_tokens=parse_special_tokens,
        truncate=truncate,
        truncate_side=truncate_side,
        threads=1,
    )
    return Joined.of(each if end_id is None else [np.append(ids, np.uint32(end_id)) for ids in each])
