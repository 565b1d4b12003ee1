"""Which added tokens may lose to one that starts inside them, where the longest are matched first."""

from collections.abc import Mapping

from tokmap.errors import UnsupportedError

# It bounds the depth of the kernel's recursion. Gemma 3 has under a hundred.
_MAX_CONTESTED = 1024


def contested(ids: Mapping[bytes, int]) -> set[bytes]:
    """The tokens that end with the start of a longer one, or of an equally long one with a lower id."""
    firsts = {token[0] for token in ids}
    owners: dict[bytes, list[bytes]] = {}
    for token in ids:
        for at in range(1, len(token)):
            if token[at] in firsts:
                owners.setdefault(token[at:], []).append(token)
    sizes = set(map(len, owners))
    found = set()
    # Best first, so that each ending is judged once, against its strongest rival.
    for rival in sorted(ids, key=lambda token: (-len(token), ids[token])) if owners else ():
        for size in sizes.intersection(range(len(rival))):
            losers = owners.pop(rival[:size], ())
            found |= {token for token in losers if (len(token), ids[rival]) < (len(rival), ids[token])}
    if len(found) > _MAX_CONTESTED:
        raise UnsupportedError(f"more than {_MAX_CONTESTED:,} added tokens can overlap a longer one")
    return found
