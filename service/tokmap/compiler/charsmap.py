"""Reads the rules out of SentencePiece's precompiled character map, a darts-clone trie and its strings."""

import base64

import numpy as np

from tokmap.errors import SourceError, UnsupportedError

# The reference never looks up a longer text.
_LONGEST_KEY = 5
_MAX_PREFIXES = 1 << 17


def rules(encoded: str) -> dict[str, str]:
    try:
        blob = base64.b64decode(encoded)
        size = int.from_bytes(blob[:4], "little")
        units = np.frombuffer(blob, np.uint32, size // 4, 4).astype(np.int64)
        return _walk(units, blob[4 + size // 4 * 4 :])
    except UnicodeDecodeError:
        raise UnsupportedError("a Precompiled normalizer has a rule for part of a character") from None
    except (ValueError, IndexError) as error:
        raise SourceError(f"the character map of a Precompiled normalizer is malformed: {error}") from None


def _walk(units: np.ndarray[tuple[int, ...], np.dtype[np.int64]], strings: bytes) -> dict[str, str]:
    bases = np.arange(len(units)) ^ (units >> 10) << ((units & 1 << 9) >> 6)
    labels = units & (1 << 31 | 0xFF)
    children: dict[int, list[int]] = {}
    for unit in np.flatnonzero((labels > 0) & (labels < 256)).tolist():
        children.setdefault(unit ^ int(labels[unit]), []).append(unit)

    found = {}
    prefixes = [(b"", int(bases[0]))]
    for prefix, parent in prefixes:
        for unit in children.get(parent, ()):
            key, base = prefix + bytes([labels[unit]]), int(bases[unit])
            if units[unit] >> 8 & 1:
                # The shortest rule wins, so none below this one can apply.
                start = int(units[base]) & 0x7FFFFFFF
                end = strings.find(b"\0", start)
                found[key.decode()] = strings[start : end if end >= 0 else None].decode()
            elif len(key) < _LONGEST_KEY:
                prefixes.append((key, base))
        if len(prefixes) + len(found) > _MAX_PREFIXES:
            raise UnsupportedError(f"a Precompiled normalizer has more than {_MAX_PREFIXES} short rules")
    return found
