"""Reads a vocabulary that has no tokenizer.json, with the ids of transformers 5's AutoTokenizer."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import build, vocabulary
from tokmap.sources.documents import show
from tokmap.sources.formats import ranks, word_lists
from tokmap.sources.formats.sentencepiece import Kind, Model
from tokmap.sources.transformers import kimi, roles
from tokmap.sources.transformers.classes import CLASSES, GENERIC, Ends
from tokmap.sources.transformers.config import Config, Declared, Token, content
from tokmap.sources.transformers.names import class_names
from tokmap.sources.transformers.pipelines import Parts
from tokmap.sources.transformers.vocabularies import VOCABULARIES
from tokmap.spec import AddedToken, Spec

logger = logging.getLogger("tokmap")


def read(source_format: str, parsed: Any, config: Config) -> Spec:
    """`parsed` is a SentencePiece Model, the ids of a vocab.txt, or the Merges of a vocab.json."""
    _check_settings(config)
    name, only_known = class_names.class_name(config), False
    if name is None:
        name, only_known = _presumed_class(source_format, parsed, config), source_format != "sentencepiece"
    if name not in VOCABULARIES:
        raise _needs_tokenizer_json(f"the tokenizer class {show(name)}")
    chosen, file = CLASSES[name], VOCABULARIES[name]
    if file.source_format != source_format:
        raise SourceError(f"is in the {source_format} format, but the config's {name} reads {file.file}")
    if only_known:
        ids = parsed.ids if isinstance(parsed, word_lists.Merges) else parsed
        chosen = replace(
            chosen, roles={role: t for role, t in chosen.roles.items() if t and content(t) in ids}
        )

    named = chosen.named(config, parsed.roles if name == GENERIC else None)
    spelled = {role: content(token) for role, token in named.items()}
    spec = file.read(parsed, config, spelled)
    if chosen.pipeline and isinstance(parsed, Model):
        charsmap = parsed.charsmap if spec.model["type"] == "Unigram" else []
        spec = chosen.pipeline(Parts(spec, charsmap, config, spelled, parsed.trainer.unk_id))
    elif chosen.pipeline:
        spec = chosen.pipeline(Parts(spec, [], config, spelled))
    if spec.model["type"] == "WordPiece":
        build.token_of("unk", spelled, parsed)

    extra = (
        chosen.additional(config, _additional(name, parsed, config, spec))
        if config.extra is None
        else config.extra
    )
    tokens = roles.config_tokens(config, named, extra)
    if name == GENERIC and parsed.normalizer.add_dummy_prefix:
        numbered = {token.content for token in config.added.values()}
        tokens = [
            replace(token, normalized=False) if token.content in numbered else token for token in tokens
        ]
    return _finish(spec, name, config, named, tokens + chosen.added_again(config, named, extra))


def read_ranks(tokens: dict[bytes, int], config: Config, pattern: str | None) -> Spec:
    """transformers takes a rank file for Llama 3's, and gives it only the special tokens of the config."""
    if pattern is None:
        if kimi.is_named(config):
            return kimi.read(tokens, config)
        _check_settings(config)
        if (name := class_names.class_name(config)) not in (None, GENERIC):
            raise _needs_tokenizer_json(f"the tokenizer class {show(name)} on a rank file")
    spec = ranks.spec(tokens, pattern or ranks.LLAMA3.pattern)
    last = max(config.added, default=0)
    vocabulary.check_added_count(last + 1 - len(tokens))
    numbered = [
        config.added[token_id].content if token_id in config.added else f"<|reserved_token_{token_id}|>"
        for token_id in range(len(tokens), last + 1)
    ]
    present = [AddedToken(token, 0) for token in [*numbered, *map(content, config.extra or [])]]
    named = roles.merged({}, config)
    further = roles.config_tokens(config, named, config.additional if config.extra is None else [], present)
    return _finish(spec, GENERIC, config, named, present + further)


def _finish(
    spec: Spec, name: str, config: Config, named: Mapping[str, Token], tokens: list[AddedToken]
) -> Spec:
    vocabulary.add_tokens(spec, tokens)
    spec.info = config.info()
    spec.info.roles = {role: content(token) for role, token in named.items()}
    spec.post_processors = CLASSES[name].post_processors(
        Ends(config, spec.info.roles, vocabulary.all_ids(spec))
    )
    return spec


def _additional(name: str, parsed: Any, config: Config, spec: Spec) -> list[Token]:
    if not isinstance(parsed, Model):
        return config.additional
    user_defined = name != GENERIC and spec.model["type"] == "BPE"
    return [
        Declared(content=piece, special=kind == Kind.CONTROL, normalized=False)
        for piece, kind in zip(parsed.pieces, parsed.kinds, strict=True)
        if kind == Kind.CONTROL or (kind == Kind.USER_DEFINED and user_defined)
    ]


def _presumed_class(source_format: str, parsed: Any, config: Config) -> str:
    """Where no config names a class, the vocabulary decides, and gets no token that it does not have."""
    if source_format == "sentencepiece":
        return GENERIC
    if source_format == "vocab.txt":
        ids = parsed
        name = "MPNetTokenizer" if "<s>" in ids and ids["<s>"] == 0 else "BertTokenizer"
        config.settings.setdefault("do_lower_case", not word_lists.is_cased(ids))
        manner = "lowercasing" if config.settings["do_lower_case"] else "keeping case"
    else:
        ids = parsed.ids
        if "Ġ" not in ids or any(token.endswith("</w>") and len(token) == 5 for token in ids):
            raise _needs_tokenizer_json("a vocab.json that is not GPT-2's kind of byte-level BPE")
        name = "RobertaTokenizer" if (ids.get("<s>"), ids.get("</s>")) == (0, 2) else "GPT2Tokenizer"
        manner = "with GPT-2's split pattern"
    config.settings["tokenizer_class"] = name
    logger.warning("no config names the tokenizer's class; reading the vocabulary as a %s, %s", name, manner)
    return name


def _check_settings(config: Config) -> None:
    if code := class_names.custom_code(config):
        raise _needs_tokenizer_json(f"the model's own tokenizer code, {show(code)},")
    for setting in ("split_special_tokens", "fix_mistral_regex"):
        if config.flag(setting, False):
            raise _needs_tokenizer_json(f"the setting {setting}")


def _needs_tokenizer_json(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is supported only through a tokenizer.json, and there is none")
