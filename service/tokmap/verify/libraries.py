"""A source as its makers' own library encodes it, for `tokmap verify`. Those libraries are optional."""

import copy
import dataclasses
import importlib
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tokmap.errors import SourceError, TokmapError, UnsupportedError
from tokmap.sources import documents, reader
from tokmap.sources.formats import detect, ranks, tekken
from tokmap.sources.formats.detect import Found
from tokmap.sources.locate import file_names
from tokmap.sources.locate.origin import Origin
from tokmap.sources.transformers import kimi
from tokmap.sources.transformers.config import ROLES
from tokmap.sources.transformers.names.class_names import class_name, custom_code, is_bypassed
from tokmap.spec import Spec
from tokmap.verify import llama_cpp


@dataclasses.dataclass(frozen=True)
class Maker:
    library: str
    encode: Callable[[str], list[int]]
    # The options under which tokmap does the same job.
    add_special_tokens: bool = True
    parse_special_tokens: bool = True
    # Whether each text costs the start of a program.
    is_slow: bool = False


def load(origin: Origin, compiled: Spec) -> Maker:
    """`compiled` supplies the pattern and special tokens of a rank file that is not a published one."""
    source, origin = origin.label, dataclasses.replace(origin, around=None)
    with documents.reading(origin.label):
        found, config = reader.examine(origin)
    try:
        if found.source_format == "gguf":
            adds = bool(compiled.info.tokenizer_config.get("add_bos_token"))
            return Maker(llama_cpp.PROGRAM, partial(llama_cpp.encode, found.data), adds, is_slow=True)
        if found.source_format == "tokenizer.json":
            return _tokenizers(found, origin)
        if found.source_format == "sentencepiece" and not config.settings and class_name(config) is None:
            return _sentencepiece(found)
        if reader.follows_transformers(found, config) and not kimi.is_named(config):
            return _transformers(found, origin, named_class=class_name(config) is not None)
        if found.source_format == "tekken":
            return _tekken(found)
        if found.source_format == "tiktoken":
            tokens = ranks.parse(found.data)
            return _tiktoken(tokens, _rank_settings(tokens, compiled))
    except TokmapError:
        raise
    except Exception as error:  # tokenizers raises nothing narrower.
        raise SourceError(f"{source}: its makers' library cannot load it: {error}") from error
    raise UnsupportedError(
        f"{source}: no library encodes a flat file; verify against the source it was made from"
    )


def load_engine(origin: Origin) -> Maker | None:
    """The tokenizer as vLLM loads it; None where that is not a library's, or there is no config for it."""
    origin = origin.around or origin
    with documents.reading(origin.label):
        _, config = reader.examine(origin)
        if origin.mistral and origin.has_mistral_weights:
            own = detect.identify(*origin.mistral)
            return _tekken(own) if own.source_format == "tekken" else _sentencepiece(own)
    if not (config.settings or config.model) or kimi.is_named(config):
        return None
    transformers, label = _library("transformers")
    bypassed = is_bypassed(config, origin.hub_id)
    if custom_code(config) and not bypassed:
        raise UnsupportedError("the model has tokenizer code of its own, which is never run")
    loader = transformers.TokenizersBackend if bypassed else transformers.AutoTokenizer
    try:
        reference = loader.from_pretrained(origin.folder, trust_remote_code=False, mistral_format=False)
        if config.lowers_roles:
            reference.add_special_tokens({key: t.lower() for key, t in reference.special_tokens_map.items()})
        # vLLM's copies round a Unigram model's scores anew.
        reference = copy.deepcopy(reference)
    except Exception as error:  # As in `load`.
        raise SourceError(f"transformers cannot load {origin.label}: {error}") from error
    return Maker(label, lambda text: reference.encode(text, verbose=False))


def _tekken(found: Found) -> Maker:
    tokens, encoding = tekken.parse(found.document)
    return _tiktoken(tokens, ranks.Encoding(encoding.pattern), len(encoding.special_tokens))


def _library(name: str) -> tuple[Any, str]:
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        raise UnsupportedError(
            f"comparing with this source needs {name}; install tokmap's `verify` extra"
        ) from error
    return module, f"{name} {module.__version__}"


def _tokenizers(found: Found, origin: Origin) -> Maker:
    tokenizers, label = _library("tokenizers")
    reference = tokenizers.Tokenizer.from_str(documents.text(found.data))
    reference.no_truncation()
    reference.no_padding()
    if origin.folder is not None:
        present = {token.content for token in reference.get_added_tokens_decoder().values()}
        further = [
            dataclasses.asdict(t) for t in reader.read_origin(origin).added_tokens if t.content not in present
        ]
        reference.add_tokens(
            [tokenizers.AddedToken(**{k: v for k, v in t.items() if k != "id"}) for t in further]
        )
    return Maker(label, lambda text: reference.encode(text).ids)


def _sentencepiece(found: Found) -> Maker:
    sentencepiece, label = _library("sentencepiece")
    reference = sentencepiece.SentencePieceProcessor(model_proto=found.data)
    return Maker(label, reference.encode, add_special_tokens=False, parse_special_tokens=False)


def _transformers(found: Found, origin: Origin, *, named_class: bool) -> Maker:
    transformers, label = _library("transformers")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (
            origin.folder if origin.folder and named_class else _as_folder(found, origin, Path(temporary))
        )
        reference = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return Maker(label, lambda text: reference.encode(text, verbose=False))


def _as_folder(found: Found, origin: Origin, folder: Path) -> Path:
    """The files under their customary names, with a config that names the class presumed for them."""
    info = reader.read_origin(origin).info
    named = {f"{role}_token": info.roles.get(role) for role in ROLES}
    files = {
        name: data for name, data in origin.files.items() if name.endswith(".json") and name != found.name
    }
    settings = json.loads(documents.text(files.get(file_names.TOKENIZER_CONFIG, b"{}")))
    settings = {"tokenizer_class": "TokenizersBackend"} | named | info.tokenizer_config | settings
    files[file_names.TOKENIZER_CONFIG] = json.dumps(settings).encode()
    customary = {"vocab.txt": file_names.WORD_LIST, "vocab.json": file_names.VOCAB}
    files[customary.get(found.source_format, file_names.MODEL)] = found.data
    if found.source_format == "vocab.json":
        files[file_names.MERGES] = reader.merges_file(origin)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def _rank_settings(tokens: dict[bytes, int], compiled: Spec) -> ranks.Encoding:
    special_tokens = {token.content: token.id for token in compiled.added_tokens}
    patterns = [step["pattern"].get("Regex") for step in compiled.pre_tokenizers if step["type"] == "Split"]
    # Only a file compiled from ranks can have been given options.
    if compiled.info.source_format == "tiktoken" and patterns:
        return ranks.encoding(tokens, patterns[0], special_tokens)
    return ranks.encoding(tokens, None, None)


def _tiktoken(tokens: dict[bytes, int], settings: ranks.Encoding, first_id: int = 0) -> Maker:
    tiktoken, label = _library("tiktoken")
    reference = tiktoken.Encoding(
        "source",
        pat_str=settings.pattern,
        mergeable_ranks=tokens,
        special_tokens=dict(settings.special_tokens),
    )
    return Maker(
        label,
        lambda text: [first_id + rank for rank in reference.encode(text, allowed_special="all")],
        add_special_tokens=False,
        parse_special_tokens=bool(settings.special_tokens),
    )
