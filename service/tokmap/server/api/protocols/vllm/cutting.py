"""Truncation and offsets, as the render routes give them."""

from typing import Any

import msgspec

from tokmap.chat.renderer import Prompt
from tokmap.engines.engine import Cut
from tokmap.runtime import encode, prompts
from tokmap.runtime.model import CompiledModel
from tokmap.server.api import parts
from tokmap.server.api.call import Call
from tokmap.server.api.native.limits import check_details
from tokmap.spec import Ids


def encode_and_cut(
    call: Call, model: CompiledModel, prompt: Prompt, adds_special_tokens: bool, cut: Cut, locates: bool
) -> tuple[Ids, Any]:
    """The ids, and with `locates` their offsets as JSON."""
    # The kernels stop early, but leave room for special tokens, which a plain slice must not.
    added = len(model.layout(False, adds_special_tokens)) - 1
    is_slice = not cut.keep or cut.keep < added or (cut.side and not cut.spares_added)
    truncate = None if adds_special_tokens and is_slice else cut.keep
    side = cut.side or "left"
    if not locates:
        ids = encode.spans(model, prompt, adds_special_tokens, truncate=truncate, truncate_side=side)
        return ids[cut.kept], None
    call.expect_encoding(model, prompts.size(prompt), offsets=True)
    encoding = encode.full_spans(model, prompt, adds_special_tokens, truncate=truncate, truncate_side=side)
    check_details(call, len(encoding), "return_token_offsets")
    offsets = msgspec.Raw(b"".join(parts.of_list(encoding.offsets[cut.kept])))
    return encoding.ids[cut.kept], offsets
