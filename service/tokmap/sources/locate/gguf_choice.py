"""Which of a model's GGUF files a source means."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from tokmap.errors import SourceError
from tokmap.sources.documents import show
from tokmap.sources.locate import file_names

# Picture encoders, importance matrices and all shards but the first hold no vocabulary.
_WITHOUT_VOCABULARY = re.compile(r"mmproj|imatrix\.gguf|-(?!00001)\d{5}-of-\d{5}\.gguf", re.IGNORECASE)
# llama.cpp never takes these for a tag: most are drafts for speculative decoding.
_PASSED_OVER = re.compile(r"imatrix|(mtp|eagle3|dflash|dspark)-")
_LISTED = 8


def candidates(paths: Iterable[str]) -> list[str]:
    models = (path for path in paths if path.lower().endswith(file_names.GGUF) and "/." not in f"/{path}")
    return sorted(path for path in models if not _WITHOUT_VOCABULARY.search(PurePosixPath(path).name))


def choose(label: str, paths: list[str], tag: str = "") -> str:
    """`tag` is a quantization, as in llama.cpp's `-hf owner/model:Q4_K_M`, which takes the first match."""
    chosen = paths
    if tag:
        tagged = [path for path in paths if re.search(rf"{re.escape(tag)}[-.]", path, re.IGNORECASE)]
        chosen = sorted(tagged, key=lambda path: bool(_PASSED_OVER.search(PurePosixPath(path).name)))[:1]
    if len(chosen) == 1:
        return chosen[0]
    if not paths:
        raise SourceError(f"{label}: holds no GGUF file")
    shown = chosen or paths
    listed = ", ".join(map(show, shown[:_LISTED])) + ", ..." * (len(shown) > _LISTED)
    problem = f"holds several GGUF files ({listed})" if chosen else f"has no {tag} file among {listed}"
    example = f"{label.removesuffix(f':{tag}').rstrip('/')}/{shown[0]}"
    raise SourceError(f"{label}: {problem}; name one, as in {example!r}")
