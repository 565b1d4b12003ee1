"""Truncation and offsets, as the render routes give them."""

from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import orjson

from tokmap.chat.renderer import Prompt
from tokmap.runtime import encode, prompts
from tokmap.runtime.model import CompiledModel
from tokmap.server.api.call import Call
from tokmap.server.api.native.limits import check_details
from tokmap.spec import Ids

# Finding offsets, for each byte of the text, and writing them, for each token.
_LOCATING_SECONDS = 600e-9
_LOCATING_MEMORY = 100
_OFFSET_BYTES = 24


class Cut(NamedTuple):
    """With a side, truncating is a plain slice. Without, BOS and the like stay before the text's end."""

    keep: int | None
    side: Literal["left", "right"] | None

    @property
    def kept(self) -> slice:
        return slice(-self.keep, None) if self.keep and self.side != "right" else slice(self.keep)


def encode_and_cut(
    call: Call, model: CompiledModel, prompt: Prompt, adds_special_tokens: bool, cut: Cut, locates: bool
) -> tuple[Ids, Any]:
    """The ids, and with `locates` their offsets as JSON."""
    spares_specials = bool(cut.keep) and adds_special_tokens and not cut.side
    if not locates and not spares_specials:
        return prompts.ids(model, prompt, adds_special_tokens)[cut.kept], None
    truncate = cut.keep if spares_specials else None
    text = prompts.text(model, prompt)
    encoding = encode.full(model, text, adds_special_tokens, truncate=truncate, truncate_side="left")
    ids = encoding.ids[cut.kept]
    if not locates:
        return ids, None
    check_details(call, len(encoding), "return_token_offsets")
    size = prompts.size(prompt)
    call.expect(size * _LOCATING_SECONDS, size * _LOCATING_MEMORY, len(ids) * _OFFSET_BYTES)
    offsets = np.ascontiguousarray(encoding.offsets[cut.kept])
    return ids, msgspec.Raw(orjson.dumps(offsets, option=orjson.OPT_SERIALIZE_NUMPY))
