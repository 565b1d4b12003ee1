"""Reads a vocabulary that has no tokenizer.json, with the ids of transformers 5.27's AutoTokenizer."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import vocabulary
from tokmap.sources.documents import show
from tokmap.sources.formats import plain, ranks
from tokmap.sources.formats.sentencepiece import Kind, Model
from tokmap.sources.transformers import class_names, roles
from tokmap.sources.transformers.classes import CLASSES, GENERIC, sentinels
from tokmap.sources.transformers.config import Config, Declared, Token, content
from tokmap.spec import AddedToken, Spec

logger = logging.getLogger("tokmap")


def read(source_format: str, parsed: Any, config: Config) -> Spec:
    """`parsed` is a SentencePiece Model, the ids of a vocab.txt, or the Merges of a vocab.json."""
    _check_settings(config)
    name = class_names.class_name(config)
    if name is None:
        name, defaults = _presumed_class(source_format, parsed, config)
    elif name not in CLASSES:
        raise _needs_tokenizer_json(f"the tokenizer class {show(name)}")
    else:
        defaults = CLASSES[name].roles
    chosen = CLASSES[name]
    if chosen.source_format != source_format:
        raise SourceError(f"is in the {source_format} format, but the config's {name} reads {chosen.file}")

    if name == GENERIC:
        defaults = parsed.roles
    named = roles.merged(defaults, config)
    # These classes make their mask strip spaces wherever the config gives it as a plain string.
    if isinstance(mask := defaults.get("mask"), Declared) and isinstance(named.get("mask"), str):
        named["mask"] = replace(mask, content=content(named["mask"]))
    spec = chosen.pipeline(parsed, config, {role: content(token) for role, token in named.items()})

    extra = _additional(name, parsed, config, spec) if config.extra is None else config.extra
    tokens = roles.config_tokens(config, named, extra)
    if name == GENERIC and parsed.normalizer.add_dummy_prefix:
        numbered = {token.content for token in config.added.values()}
        tokens = [
            replace(token, normalized=False) if token.content in numbered else token for token in tokens
        ]
    if name == "Qwen2Tokenizer":
        tokens += [AddedToken(content(token), 0) for token in [*named.values(), *extra]]
    return _finish(spec, name, config, named, tokens)


def read_ranks(tokens: dict[bytes, int], config: Config, pattern: str | None) -> Spec:
    """transformers takes a rank file for Llama 3's, and gives it only the special tokens of the config."""
    if pattern is None:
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
    present = [*numbered, *map(content, config.extra or [])]
    named = roles.merged({}, config)
    further = roles.config_tokens(config, named, config.additional if config.extra is None else [], present)
    return _finish(spec, GENERIC, config, named, [*(AddedToken(token, 0) for token in present), *further])


def _finish(
    spec: Spec, name: str, config: Config, named: Mapping[str, Token], tokens: list[AddedToken]
) -> Spec:
    vocabulary.add_tokens(spec, tokens)
    spec.info = config.info()
    spec.info.roles = {role: content(token) for role, token in named.items()}
    spec.post_processors = CLASSES[name].post_processors(config, spec.info.roles, vocabulary.all_ids(spec))
    return spec


def _additional(name: str, parsed: Any, config: Config, spec: Spec) -> list[Token]:
    if not isinstance(parsed, Model):
        return config.additional
    user_defined = name != GENERIC and spec.model["type"] == "BPE"
    reserved: list[Token] = [
        Declared(content=piece, special=kind == Kind.CONTROL, normalized=False)
        for piece, kind in zip(parsed.pieces, parsed.kinds, strict=True)
        if kind == Kind.CONTROL or (kind == Kind.USER_DEFINED and user_defined)
    ]
    if name == "T5Tokenizer" and not any("<extra_id_" in content(token) for token in reserved):
        reserved += sentinels(config)
    return reserved


def _presumed_class(source_format: str, parsed: Any, config: Config) -> tuple[str, dict[str, Token]]:
    """Where no config names a class, the vocabulary decides, and gets no token that it does not have."""
    if source_format == "sentencepiece":
        return GENERIC, {}
    if source_format == "vocab.txt":
        ids = parsed
        name = "MPNetTokenizer" if "<s>" in ids and ids["<s>"] == 0 else "BertTokenizer"
        config.settings.setdefault("do_lower_case", not plain.is_cased(ids))
        manner = "lowercasing" if config.settings["do_lower_case"] else "keeping case"
    else:
        ids = parsed.ids
        if "Ġ" not in ids or any(token.endswith("</w>") and len(token) == 5 for token in ids):
            raise _needs_tokenizer_json("a vocab.json that is not GPT-2's kind of byte-level BPE")
        name = "RobertaTokenizer" if (ids.get("<s>"), ids.get("</s>")) == (0, 2) else "GPT2Tokenizer"
        manner = "with GPT-2's split pattern"
    defaults = {role: token for role, token in CLASSES[name].roles.items() if content(token) in ids}
    config.settings["tokenizer_class"] = name
    logger.warning("no config names the tokenizer's class; reading the vocabulary as a %s, %s", name, manner)
    return name, defaults


def _check_settings(config: Config) -> None:
    if code := class_names.custom_code(config):
        raise _needs_tokenizer_json(f"the model's own tokenizer code, {show(code)},")
    for setting in ("split_special_tokens", "fix_mistral_regex"):
        if config.flag(setting, False):
            raise _needs_tokenizer_json(f"the setting {setting}")


def _needs_tokenizer_json(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is supported only through a tokenizer.json, and there is none")
