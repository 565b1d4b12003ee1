"""What each tokenizer class reads where there is no tokenizer.json, and how it numbers the tokens."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tokmap.sources import build, vocabulary
from tokmap.sources.formats import sentencepiece
from tokmap.sources.formats.sentencepiece import Model
from tokmap.sources.locate import file_names
from tokmap.sources.transformers.classes import GENERIC, sentinels
from tokmap.sources.transformers.config import Config, Declared
from tokmap.sources.transformers.names.class_names import class_name
from tokmap.spec import Spec

Roles = Mapping[str, str]
Scored = list[tuple[str, float]]


@dataclass(frozen=True)
class VocabularyReader:
    source_format: str
    file: str
    read: Callable[[Any, Config, Roles], Spec]


def _generic(model: Model, config: Config, _: Roles) -> Spec:
    if not config.settings and class_name(config) is None:
        return sentencepiece.pipeline(model, as_library=True)
    names = {piece_id: token.content for piece_id, token in config.added.items()}
    normalized = any(
        isinstance(token, Declared) and token.added().normalized and token.content not in names.values()
        for token in [*config.roles.values(), *(config.extra or [])]
    )
    legacy = not model.normalizer.add_dummy_prefix or bool(config.flag("legacy", True))
    return sentencepiece.pipeline(model, names=names, legacy=legacy, normalized_tokens=normalized)


def _merged_by_id(model: Model, *_: object) -> Spec:
    """These classes ignore the scores, and rank a merge by the id of its result."""
    ids = sentencepiece.numbered(model.pieces)
    merges = sorted(sentencepiece.splits(ids), key=lambda pair: (ids[pair[0] + pair[1]], len(pair[0])))
    return Spec(build.bpe(), list(model.pieces), vocabulary.merge_ids(merges, ids))


def _unigram(
    file: str, arrange: Callable[[Scored, Config, Roles], Scored] = lambda own, *_: own
) -> VocabularyReader:
    def read(model: Model, config: Config, roles: Roles) -> Spec:
        scored = arrange(list(zip(model.pieces, model.scores, strict=True)), config, roles)
        return sentencepiece.unigram([piece for piece, _ in scored], [score for _, score in scored], 0)

    return VocabularyReader("sentencepiece", file, read)


def _unscored(roles: Roles, *names: str) -> Scored:
    return [(roles.get(name, "None"), 0.0) for name in names]


def _t5(own: Scored, config: Config, _: Roles) -> Scored:
    return own + [(token, 0.0) for token in reversed(sentinels(config))]


def _xlm_roberta(own: Scored, _: Config, roles: Roles) -> Scored:
    return _unscored(roles, "bos", "pad", "eos", "unk") + own[3:] + _unscored(roles, "mask")


def _camembert(own: Scored, _: Config, roles: Roles) -> Scored:
    pad, unk, mask = _unscored(roles, "pad", "unk", "mask")
    return [("<s>NOTUSED", 0.0), pad, ("</s>NOTUSED", 0.0), unk, ("<unk>NOTUSED", -100.0), *own[1:], mask]


def _for(names: str, reader: VocabularyReader) -> dict[str, VocabularyReader]:
    return {f"{name}Tokenizer": reader for name in names.split()}


_WORDS = VocabularyReader(
    "vocab.txt", file_names.WORD_LIST, lambda ids, *_: Spec(build.step("WordPiece"), vocabulary.by_id(ids))
)
_MERGES = VocabularyReader("vocab.json", file_names.VOCAB, lambda files, *_: files.spec())
VOCABULARIES = {
    GENERIC: VocabularyReader("sentencepiece", file_names.MODEL, _generic),
    **_for("Gemma Llama", VocabularyReader("sentencepiece", file_names.MODEL, _merged_by_id)),
    **_for("Bert ConvBert MPNet", _WORDS),
    **_for("CLIP Deberta GPT2 GPTNeoX Qwen2 Roberta", _MERGES),
    "AlbertTokenizer": _unigram(file_names.SPIECE),
    "CamembertTokenizer": _unigram(file_names.SENTENCEPIECE_BPE, _camembert),
    "DebertaV2Tokenizer": _unigram(file_names.SPM),
    "T5Tokenizer": _unigram(file_names.SPIECE, _t5),
    "XLMRobertaTokenizer": _unigram(file_names.SENTENCEPIECE_BPE, _xlm_roberta),
}
