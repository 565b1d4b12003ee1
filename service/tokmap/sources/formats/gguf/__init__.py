"""A GGUF file's header, as the pipeline that gives llama.cpp's ids. Build 9222 is the reference."""

from collections.abc import Callable

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import build, documents
from tokmap.sources.formats.gguf import models
from tokmap.sources.formats.gguf.keys import Keys
from tokmap.sources.formats.gguf.tokens import Tokens
from tokmap.spec import LLAMA_CPP, ModelInfo, Spec

_MODELS: dict[str, Callable[[Keys, Tokens], Spec]] = {
    "gpt2": models.bpe,
    "gemma4": models.bpe,
    "llama": models.sentencepiece,
    "bert": models.wordpiece,
    "t5": models.unigram,
}
# Only later builds read these. With these values they do as the reference does.
_LATER_KEYS = {"normalizer.lowercase": True, "normalizer.strip_accents": True, "normalizer.nfc": False}
_TEMPLATE = "tokenizer.chat_template"


def read(header: bytes) -> Spec:
    keys = Keys(header)
    kind = keys.text("tokenizer.ggml.model")
    if kind in ("", "none", "no_vocab"):
        raise SourceError(
            "is a GGUF file with no vocabulary, as an adapter, a picture encoder or a later shard is; "
            "name the model's own file, or its first shard"
        )
    if kind not in _MODELS:
        raise UnsupportedError(f"the GGUF tokenizer model {documents.show(kind)} is not supported")
    _refuse_later_keys(keys, kind)
    tokens = Tokens(keys, kind)
    spec = _MODELS[kind](keys, tokens)
    spec.model["dialect"] = LLAMA_CPP
    spec.added_tokens = tokens.added()
    spec.info = ModelInfo(
        roles=tokens.roles,
        max_length=documents.usable_length(
            keys.number(f"{keys.text('general.architecture')}.context_length")
        ),
        chat_templates=_templates(keys),
        tokenizer_config=_ends(spec),
    )
    if kind == "bert":
        spec.info.roles["cls"] = build.token_of("bos", tokens.roles, tokens.ids)[0]
    return spec


def _refuse_later_keys(keys: Keys, kind: str) -> None:
    for name, usual in _LATER_KEYS.items():
        if kind in ("bert", "t5") and keys.flag(name, usual) != usual:
            raise UnsupportedError(f"tokenizer.ggml.{name} = {str(not usual).lower()} is not supported")
    if keys.text("tokenizer.ggml.metaspace.prepend_scheme") not in ("", "never"):
        raise UnsupportedError("tokenizer.ggml.metaspace.prepend_scheme is not supported")


def _ends(spec: Spec) -> dict[str, bool]:
    """Whether a token goes before a text, and after it, under transformers' names."""
    pieces = spec.post_processors[0]["single"] if spec.post_processors else [{}]
    ends = {"add_bos_token": pieces[0], "add_eos_token": pieces[-1]}
    return {name: "SpecialToken" in piece for name, piece in ends.items()}


def _templates(keys: Keys) -> dict[str, str]:
    names = [key for key in keys.names if key == _TEMPLATE or key.startswith(f"{_TEMPLATE}.")]
    return {key[len(_TEMPLATE) + 1 :] or "default": text for key in names if (text := keys.text(key))}
