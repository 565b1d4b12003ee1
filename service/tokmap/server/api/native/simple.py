"""A fast path for /encode, for a text with no options. Its reply equals that of `encoding.encode_one`."""

import msgspec

from tokmap._kernels import ids_to_json, read_json_object
from tokmap.engines.requests.errors import Failure
from tokmap.errors import InputError
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.native import encoding

# A longer text's reply may have to go out in parts.
_LONGEST_BODY = 128 << 10
# Past this the kernels read the text straight from the body's bytes, so no Python string is made of it.
_SHORT_BODY = 1 << 10


class _SimpleText(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    text: str
    model: str | None = None
    add_special_tokens: bool = True
    parse_special_tokens: bool = True


class _LongText(_SimpleText, gc=False):
    text: bytes  # type: ignore[assignment]


_read = msgspec.json.Decoder(_SimpleText).decode


def encode(call: Call) -> Reply:
    """Encode a text or a chat"""
    body, headers = call.body, call.headers
    if len(body) > _LONGEST_BODY or headers.plain_text or headers.wants_binary:
        return encoding.encode_one(call)
    try:
        is_short = len(body) <= _SHORT_BODY
        request = (
            _read(body) if is_short else msgspec.convert(read_json_object(body, 4, None, "text"), _LongText)
        )
        compiled = call.model(request.model).for_file
        call.expect_encoding(compiled, len(body))
        ids = compiled.encode(request.text, request.add_special_tokens, request.parse_special_tokens)
    except (msgspec.DecodeError, UnicodeDecodeError, InputError, Failure):
        # The general way finds the first fault, and words it.
        call.model_name = ""
        return encoding.encode_one(call)
    return Reply(ids_to_json(ids, b'{"ids":', b',"count":%d}' % len(ids)), len(ids))
