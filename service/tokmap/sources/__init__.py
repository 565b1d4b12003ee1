"""Readers: every supported format, recognised by content, gives the same Spec."""

import os
from typing import Any

from ..origin import locate
from ..spec import Spec
from . import parsing, tokenizer_json


def read(source: str | os.PathLike[str], *, revision: str | None = None, **options: Any) -> Spec:
    origin = locate(source, revision)
    (data,) = origin.vocabularies.values()
    with parsing.reading(origin.label):
        spec = tokenizer_json.read(data, parsing.strict_json(data))
    spec.info.source_format, spec.info.source_digest = "tokenizer.json", origin.digest
    return spec
