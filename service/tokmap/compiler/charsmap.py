"""Reads the rules out of SentencePiece's precompiled character map, a darts-clone trie and its strings."""

import base64

import numpy as np

from tokmap.errors import SourceError, UnsupportedError

# The reference never looks up a longer text.
_LONGEST_KEY = 5
_MAX_PREFIXES = 1 << 17
# SentencePiece's own maps have 225,000 rules, of up to 12 bytes.
_MAX_OF_ANY, _LONGEST_OF_ANY = 1 << 20, 256


def rules(encoded: str, *, every: bool = False) -> dict[str, str]:
    """Those that the reference can apply, or else `every` one."""
    try:
        blob = base64.b64decode(encoded)
        size = int.from_bytes(blob[:4], "little")
        units = np.frombuffer(blob, np.uint32, size // 4, 4).astype(np.int64)
        return _walk(units, blob[4 + size // 4 * 4 :], every)
    except UnicodeDecodeError:
        raise UnsupportedError("a Precompiled normalizer has a rule for part of a character") from None
    except (ValueError, IndexError) as error:
        raise SourceError(f"the character map of a Precompiled normalizer is malformed: {error}") from None


def _walk(
    units: np.ndarray[tuple[int, ...], np.dtype[np.int64]], strings: bytes, every: bool
) -> dict[str, str]:
    bases = np.arange(len(units)) ^ (units >> 10) << ((units & 1 << 9) >> 6)
    labels = units & (1 << 31 | 0xFF)
    children: dict[int, list[int]] = {}
    for unit in np.flatnonzero((labels > 0) & (labels < 256)).tolist():
        children.setdefault(unit ^ int(labels[unit]), []).append(unit)

    found, most = {}, _MAX_OF_ANY if every else _MAX_PREFIXES
    prefixes = [(b"", int(bases[0]))]
    for prefix, parent in prefixes:
        for unit in children.get(parent, ()):
            key, base = prefix + bytes([labels[unit]]), int(bases[unit])
            if is_rule := units[unit] >> 8 & 1:
                start = int(units[base]) & 0x7FFFFFFF
                end = strings.find(b"\0", start)
                found[key.decode()] = strings[start : end if end >= 0 else None].decode()
            # In the reference the shortest rule wins, so none below it can apply.
            if every or (len(key) < _LONGEST_KEY and not is_rule):
                prefixes.append((key, base))
        if len(prefix) > _LONGEST_OF_ANY:
            raise ValueError("a rule has no end")
        if len(prefixes) + len(found) > most:
            raise UnsupportedError(f"a Precompiled normalizer has more than {most} rules and prefixes")
    return found
