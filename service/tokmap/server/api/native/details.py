"""The fields that `return` adds to an encoding's result: what they cost, and their JSON."""

from collections.abc import Iterable, Sequence

from tokmap.runtime import prompts
from tokmap.runtime.costs import rates
from tokmap.runtime.encoding import Encoding, first_text, kinds, overflow_size, windows_after
from tokmap.server.api import limits, parts
from tokmap.server.api.call import Call


def locates(names: Sequence[str]) -> bool:
    return "tokens" in names or "offsets" in names or "word_ids" in names


def locates_at_once(call: Call, names: Sequence[str]) -> bool:
    """A long text waits until its tokens have been counted against --max-detailed-tokens."""
    return "offsets" in names and len(call.body) <= call.settings.max_detailed_tokens


def listed_tokens(call: Call, encoding: Encoding, width: int, names: Sequence[str]) -> int:
    """At most, in its result: padded, and with its overflowing windows if those are asked for."""
    if "prompt" in names:
        size = prompts.size([first_text(encoding)])
        call.expect_each(size, rates.TEXT_BYTE)
        call.expect_parts(size * rates.TEXT_JSON)
    windows, longest = overflow_size(encoding) if "overflowing" in names else (0, 0)
    if windows:
        limits.check_padding(call.settings, windows, max(longest, width), "overflowing")
        call.expect_each(windows, rates.ENCODING)
        call.expect_each(longest, rates.ID)
        call.expect_parts(windows * 256)
    return max(len(encoding), width) + windows * max(longest, width)


def expect(call: Call, tokens: int, names: Sequence[str], longest: int | None = None) -> None:
    """`longest` is the most tokens that one of several results has."""
    if locates(names):
        limits.check_details(call, tokens, "return")
    call.expect(tokens * rates.ID.seconds, 2 * (tokens if longest is None else longest) * rates.ID.memory)
    call.expect_parts(tokens * 34)


def result(encoding: Encoding, names: Sequence[str]) -> Iterable[bytes]:
    return parts.of_result(encoding.ids, **fields(encoding, names))


def fields(encoding: Encoding, names: Sequence[str]) -> dict[str, Iterable[bytes]]:
    listed = [name for name in names if name not in ("overflowing", "prompt")]
    found: dict[str, Iterable[bytes]] = {
        name: parts.of_list(kinds(encoding) if name == "kinds" else getattr(encoding, name))
        for name in listed
    }
    if "prompt" in names:
        found["prompt"] = parts.of_value(first_text(encoding))
    if "overflowing" in names:
        found["overflowing"] = parts.of_array(result(each, listed) for each in windows_after(encoding))
    return found
