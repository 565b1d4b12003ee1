"""Keeps a sample of a corpus out of training, to measure the result on."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator

from xxhash import xxh3_64_intdigest

MOST_CHARS = 1 << 20
_SHARE = 20


def hold_out(texts: Iterable[str], held: list[str]) -> Iterator[str]:
    """Yields the texts to learn from, and at the end fills `held`.

    Those with the lowest hashes are held, so they come from all over and no copy of one is learned.
    """
    copies: Counter[str] = Counter()
    highest_first: list[tuple[int, str]] = []
    ceiling, size, total = 1 << 64, 0, 0
    for text in texts:
        total += len(text)
        rank = xxh3_64_intdigest(text.encode())
        if rank >= ceiling or not 0 < len(text) <= MOST_CHARS:
            yield text
            continue
        if text not in copies:
            heapq.heappush(highest_first, (-rank, text))
            size += len(text)
        copies[text] += 1
        while size > MOST_CHARS:
            rank, released = heapq.heappop(highest_first)
            ceiling, size = -rank, size - len(released)
            yield from [released] * copies.pop(released)

    room = total // _SHARE
    for _, text in sorted(highest_first, reverse=True):
        if len(text) * copies[text] <= room:
            room -= len(text) * copies[text]
            held.append(text)
            del copies[text]
    # A corpus of a few long documents spares its shortest, if most of the text remains.
    smallest = min(copies, key=lambda text: (len(text) * copies[text], text), default="")
    if smallest and not held and 4 * len(smallest) * copies[smallest] <= total:
        held.append(smallest)
        del copies[smallest]
    yield from copies.elements()
