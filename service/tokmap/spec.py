"""The one description of a tokenizer that every reader produces and the compiler consumes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The kernels pack two ids and a merge rank into 64 bits.
MAX_IDS = 2**21 - 1
MAX_MERGES = 2**22 - 1

# What a compiled file is called inside a folder.
COMPILED_NAME = "model.tok"

Ids = NDArray[np.uint32]

# The further pipelines that a source may have: AutoTokenizer's, and that of Mistral's own library.
ENGINE, MISTRAL = PIPELINES = "engine", "mistral"

# The "dialect" of a model that follows llama.cpp. Its added tokens are matched longest first, and strip only
# ASCII whitespace. Its BPE merges tie where their tokens' scores do, and its Unigram has an "unk_score".
LLAMA_CPP = "llama.cpp"

# The score of a piece that no text may match, in a Unigram model that has an "unk_score".
NEVER_CHOSEN = -1e30

# A component as tokenizers 0.23 writes it in tokenizer.json: a "type" and every field, none defaulted.
# A Split whose pattern is written for tiktoken's engine also has "dialect": "tiktoken".
# SentencePieceMap is Precompiled as sentencepiece itself applies it, and leaves the `kept` texts alone.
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
class CompileOptions:
    """The options of `compile`: what a source leaves unsaid, or what the user says otherwise."""

    max_length: int | None = None
    # Of a rank file.
    pattern: str | None = None
    special_tokens: Mapping[str, int] | None = None
    # The source that has the rest of a flat file's pipeline, as a string or a path.
    config: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.special_tokens, Mapping):
            self.special_tokens = dict(self.special_tokens)


NO_OPTIONS = CompileOptions()

# Why the engine's pipeline is refused for a file that ought to hold one and does not.
NOT_STORED = "the file does not hold them; compile it again from the model's folder or Hub id"


@dataclass
class EngineInfo:
    """How an engine's AutoTokenizer reads the source."""

    # None where there is no folder for it to read.
    tokenizer_class: str | None = None
    # The parts in which its pipeline is not the file's.
    differences: list[str] = field(default_factory=list)
    # Why its pipeline cannot be reproduced.
    refusal: str | None = None


@dataclass
class MistralInfo:
    """The source's tokenizer file in Mistral's own format."""

    version: int
    # Whether the model has consolidated*.safetensors too, which makes vLLM choose this format by itself.
    # None for a partial copy of a folder that does not tell.
    weights: bool | None = False
    model_settings_builder: dict[str, Any] | None = None
    # Why the file cannot be used; the version is then 0.
    refusal: str | None = None
    # The sizes of a picture and of its patches, for a model that takes pictures.
    image: dict[str, Any] | None = None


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
    # A digest of the code that read and compiled them.
    code_digest: str = ""
    # None where they were not recorded.
    options: CompileOptions | None = field(default_factory=CompileOptions)
    hub_id: str | None = None
    architectures: list[str] = field(default_factory=list)
    engine: EngineInfo = field(default_factory=EngineInfo)
    mistral: MistralInfo | None = None
    # The sampling defaults of generation_config.json.
    generation: dict[str, Any] = field(default_factory=dict)
    # Whether the model's own tokenizer code sorts the keys of tools before its template sees them.
    sorts_tools: bool = False
    # The template that vLLM prefers for a chat without tools, where it is not the default one above.
    processor_template: str | None = None
    # processor_config.json, with preprocessor_config.json as its "image_processor" if it has none.
    processor: dict[str, Any] = field(default_factory=dict)
    # config.json's "vision_config" and its top-level scalars, if it has the first.
    vision: dict[str, Any] = field(default_factory=dict)


# The fields of ModelInfo that say only where a file came from. The digest covers the rest of a Spec.
PROVENANCE = ("source_digest", "code_digest", "options", "hub_id")


@dataclass
class Spec:
    """A whole tokenizer. Sequences of components are flattened into lists."""

    # The model component without its vocabulary, merges and dropout. A BPE model may have "unmerged": the
    # only tokens to which "ignore_merges" applies. A Unigram model with "float32" sums as sentencepiece does.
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
    # Where this is false, a special token in a text is always plain text.
    parses_special_tokens: bool = True
    # Those of PIPELINES that are not this pipeline. Of their `info`, only the roles are their own.
    pipelines: dict[str, "Spec"] = field(default_factory=dict)
