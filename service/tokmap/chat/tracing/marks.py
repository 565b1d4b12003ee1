"""How a format reports where its turns are.

If a conversation has a `report`, a format written in code puts marks among its prompt's spans. A mark is a
negative integer, which no id is, and holds until the next one.
"""

from dataclasses import dataclass
from typing import Any

# What follows, within the current turn, is what the model would have written.
SAMPLED = -1
# What follows belongs to no message. A prompt starts so.
OUTSIDE = -2


def turn(index: int) -> int:
    """What follows is the turn of this message; OUTSIDE for -1. Given such a mark, it returns the index."""
    return -3 - index


@dataclass(slots=True)
class Trace:
    """A prompt's text, cut into runs. All positions count characters."""

    text: str
    # Where each run starts, from 0 on, and the index of its message or -1.
    starts: list[int]
    owners: list[int]
    # The start and end, in turn, of each stretch that the model would have written.
    sampled: list[int]
    # The same for a template's {% generation %} tags, if it has any.
    tagged: list[int] | None = None
    # Why `sampled` is not known.
    problem: str | None = None

    def stop(self, run: int) -> int:
        return self.starts[run + 1] if run + 1 < len(self.starts) else len(self.text)


class Report:
    """What a format says of the prompt that it has written, besides its marks."""

    # From a template, which cannot put marks in its text.
    trace: Trace | None = None
    # From a format whose messages are not dictionaries: the role and content of those that it marks.
    messages: list[dict[str, Any]] | None = None
