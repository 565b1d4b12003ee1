"""How a format reports where its turns are.

If a conversation has a `report`, a format written in code puts marks among its prompt's spans. A mark is a
negative integer, so it cannot be taken for an id. It applies to the spans after it, up to the next mark.
"""

# What follows, within the current turn, is what the model would have written.
SAMPLED = -1
# What follows belongs to no message. A prompt starts so.
OUTSIDE = -2


def turn(index: int) -> int:
    """What follows is the turn of this message; OUTSIDE for -1. Given such a mark, it returns the index."""
    return -3 - index
