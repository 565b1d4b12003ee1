"""The one description of a tokenizer that every reader produces and the compiler consumes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The kernels pack two ids and a merge rank into 64 bits.
MAX_IDS = 2**21 - 1
MAX_MERGES = 2**22 - 1

Ids = NDArray[np.uint32]

# A component as tokenizers 0.23 writes it in tokenizer.json: a "type" and every field, none defaulted.
# A Split whose pattern is written for tiktoken's engine also has "dialect": "tiktoken".
Step = dict[str, Any]


@dataclass(frozen=True)
class AddedToken:
    """A token matched in the text before the model runs. `id` is the id it really gets."""

    content: str
    id: int
    special: bool = True
    normalized: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


@dataclass
class ModelInfo:
    """What a model's config files say beside the pipeline. None of it changes the ids of a text."""

    # "bos" -> "<s>"; model-specific names too, such as "image" for image_token.
    roles: dict[str, str] = field(default_factory=dict)
    max_length: int | None = None
    # By name; the usual single template is "default".
    chat_templates: dict[str, str] = field(default_factory=dict)
    # config.json's model_type.
    model_type: str | None = None
    # tokenizer_config.json without its chat templates and added_tokens_decoder.
    tokenizer_config: dict[str, Any] = field(default_factory=dict)
    # The kind of source, such as "tokenizer.json" or "tekken", and a digest of the files read.
    source_format: str = ""
    source_digest: str = ""


@dataclass
class Spec:
    """A whole tokenizer. Sequences of components are flattened into lists."""

    # The model component without its vocabulary, merges and dropout.
    model: Step
    # Indexed by id, spelled as in tokenizer.json; None where the model skips an id.
    vocab: list[str | None]
    # BPE: one row of (left id, right id) per merge, best first.
    merges: NDArray[np.uint32] = field(default_factory=lambda: np.empty((0, 2), np.uint32))
    # Unigram: one score per id, bit for bit as the reference holds it.
    scores: NDArray[np.float64] = field(default_factory=lambda: np.empty(0, np.float64))
    added_tokens: list[AddedToken] = field(default_factory=list)
    normalizers: list[Step] = field(default_factory=list)
    pre_tokenizers: list[Step] = field(default_factory=list)
    post_processors: list[Step] = field(default_factory=list)
    # None joins tokens with spaces; an empty list joins them with nothing.
    decoders: list[Step] | None = None
    info: ModelInfo = field(default_factory=ModelInfo)
