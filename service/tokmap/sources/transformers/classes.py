"""The pipeline that each supported transformers 5.27 tokenizer class builds around a bare vocabulary."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from tokmap.sources import build, vocabulary
from tokmap.sources.build import MARKER, step
from tokmap.sources.documents import checked
from tokmap.sources.formats import sentencepiece
from tokmap.sources.formats.plain import Merges
from tokmap.sources.formats.sentencepiece import Model
from tokmap.sources.locate import file_names
from tokmap.sources.transformers.config import Config, Declared, Token
from tokmap.spec import Spec, Step

QWEN2_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

Roles = Mapping[str, str]
Ids = Mapping[str, int]
PostProcessors = Callable[[Config, Roles, Ids], list[Step]]


def _bos_eos(config: Config, roles: Roles, ids: Ids) -> list[Step]:
    bos, eos = (bool(config.flag(f"add_{role}_token", False)) for role in ("bos", "eos"))
    return build.bos_eos(roles, ids, bos=bos, eos=eos)


def _template(single: str, pair: str) -> PostProcessors:
    return lambda _, roles, ids: [build.template(single, pair, roles, ids)]


_BERT_TEMPLATE = _template("cls A sep", "cls A sep B:1 sep:1")
_XLM_TEMPLATE = _template("bos A eos", "bos A eos eos B eos")


def _albert_template(config: Config, roles: Roles, ids: Ids) -> list[Step]:
    overridden = "add_bos_token" in config.settings or "add_eos_token" in config.settings
    return (_bos_eos if overridden else _BERT_TEMPLATE)(config, roles, ids)


def _roberta_processing(roles: Roles, ids: Ids, *, trim: bool, prefix: bool) -> list[Step]:
    sep, cls = (list(build.token_of(role, roles, ids)) for role in ("sep", "cls"))
    return [step("RobertaProcessing", sep=sep, cls=cls, trim_offsets=trim, add_prefix_space=prefix)]


def _roberta_template(config: Config, roles: Roles, ids: Ids) -> list[Step]:
    trim, prefix = config.flag("trim_offsets", True), config.flag("add_prefix_space", False)
    return _roberta_processing(roles, ids, trim=bool(trim), prefix=bool(prefix))


def _mpnet_template(_: Config, roles: Roles, ids: Ids) -> list[Step]:
    return _roberta_processing(roles, ids, trim=True, prefix=False)


def _bert(ids: dict[str, int], config: Config, roles: Roles) -> Spec:
    unk, _ = build.token_of("unk", roles, ids)
    model = step("WordPiece", unk_token=unk, continuing_subword_prefix="##", max_input_chars_per_word=100)
    normalizer = step(
        "BertNormalizer",
        clean_text=True,
        handle_chinese_chars=bool(config.flag("tokenize_chinese_chars", True)),
        strip_accents=config.flag("strip_accents", None),
        lowercase=bool(config.flag("do_lower_case", True)),
    )
    return Spec(
        model,
        vocabulary.by_id(ids),
        normalizers=[normalizer],
        pre_tokenizers=[step("BertPreTokenizer")],
        decoders=[step("WordPiece", prefix="##", cleanup=True)],
    )


def _gpt2(files: Merges, config: Config, _: Roles) -> Spec:
    spec = files.spec()
    spec.pre_tokenizers = [build.byte_level(add_prefix_space=bool(config.flag("add_prefix_space", False)))]
    spec.decoders = [build.byte_level(add_prefix_space=True)]
    return spec


def _gpt_neox(files: Merges, config: Config, roles: Roles) -> Spec:
    spec = _gpt2(files, config, roles)
    spec.normalizers = [step("NFC")]
    return spec


def _qwen2(files: Merges, config: Config, roles: Roles) -> Spec:
    spec = _gpt_neox(files, config, roles)
    spec.pre_tokenizers = [build.isolate(QWEN2_PATTERN), spec.pre_tokenizers[0] | {"use_regex": False}]
    return spec


def _generic(model: Model, config: Config, _: Roles) -> Spec:
    names = {piece_id: token.content for piece_id, token in config.added.items()}
    normalized = any(
        isinstance(token, Declared) and token.added().normalized and token.content not in names.values()
        for token in [*config.roles.values(), *(config.extra or [])]
    )
    legacy = not model.normalizer.add_dummy_prefix or bool(config.flag("legacy", True))
    return sentencepiece.pipeline(model, names=names, legacy=legacy, normalized_tokens=normalized)


def _merged_by_id(model: Model, unk_token: str | None) -> Spec:
    """These classes ignore the scores, and rank a merge by the id of its result."""
    ids = sentencepiece.numbered(model.pieces)
    merges = sorted(sentencepiece.splits(ids), key=lambda pair: (ids[pair[0] + pair[1]], len(pair[0])))
    settings = build.bpe(unk_token, fuse_unk=True, byte_fallback=True)
    return Spec(settings, list(model.pieces), vocabulary.merge_ids(merges, ids))


def _llama(model: Model, config: Config, _: Roles) -> Spec:
    prefix = config.flag("add_prefix_space", None) is not False
    scheme = "always" if config.flag("legacy", False) else "first"
    spec = _merged_by_id(model, None)
    spec.pre_tokenizers = [build.metaspace(scheme if prefix else "never", split=False)]
    spec.decoders = build.marker_decoders(byte_fallback=True, strip_prefix=prefix)
    return spec


def _gemma(model: Model, _: Config, roles: Roles) -> Spec:
    spec = _merged_by_id(model, roles.get("unk"))
    spec.normalizers = [build.replace(" ", MARKER)]
    spec.pre_tokenizers = [
        step("Split", pattern={"String": " "}, behavior="MergedWithPrevious", invert=False)
    ]
    spec.decoders = build.marker_decoders(byte_fallback=True, strip_prefix=False)
    return spec


def _deberta_v2(model: Model, config: Config, roles: Roles) -> Spec:
    unk = (roles.get("unk"), 0.0)
    unk_id = next((index for index, entry in enumerate(_scored(model)) if entry == unk), model.trainer.unk_id)
    spec = sentencepiece.unigram(model.pieces, model.scores, unk_id)
    strip = step("Strip", strip_left=False, strip_right=True)
    spec.normalizers = [step("Lowercase")] if config.flag("do_lower_case", False) else []
    if charsmap := model.charsmap:
        spec.normalizers += [*charsmap, strip, build.replace_regex(" {2,}", " ")]
    else:
        spec.normalizers += [build.replace_regex(r"\s{2,}|[\n\r\t]", " "), step("NFC"), strip]
    metaspace = build.metaspace("always" if config.flag("add_prefix_space", True) else "first")
    punctuation = [step("Punctuation", behavior="Isolated")] if config.flag("split_by_punct", False) else []
    spec.pre_tokenizers, spec.decoders = [*punctuation, metaspace], [metaspace]
    return spec


def _words(model: Model, scored: list[tuple[str, float]], unk_id: int, *, prefix: bool | None) -> Spec:
    """A Unigram model over whitespace-separated words."""
    spec = sentencepiece.unigram([piece for piece, _ in scored], [score for _, score in scored], unk_id)
    metaspace = build.metaspace("always" if prefix else "never")
    spec.normalizers = model.charsmap
    spec.pre_tokenizers, spec.decoders = [step("WhitespaceSplit"), metaspace], [metaspace]
    return spec


def _scored(model: Model) -> list[tuple[str, float]]:
    return list(zip(model.pieces, model.scores, strict=True))


def _unscored(roles: Roles, *names: str) -> list[tuple[str, float]]:
    return [(roles.get(name, "None"), 0.0) for name in names]


def sentinels(config: Config) -> list[str]:
    """T5's <extra_id_N> tokens."""
    count: int = checked(
        Annotated[int, Meta(ge=0, le=100_000)], config.settings.get("extra_ids", 100), "extra_ids"
    )
    return [f"<extra_id_{number}>" for number in range(count)]


def _t5(model: Model, config: Config, _: Roles) -> Spec:
    return _words(
        model, _scored(model) + [(token, 0.0) for token in reversed(sentinels(config))], 2, prefix=True
    )


def _xlm_roberta(model: Model, config: Config, roles: Roles) -> Spec:
    scored = _unscored(roles, "bos", "pad", "eos", "unk") + _scored(model)[3:] + _unscored(roles, "mask")
    return _words(model, scored, 3, prefix=config.flag("add_prefix_space", True))


def _camembert(model: Model, config: Config, roles: Roles) -> Spec:
    pad, unk, mask = _unscored(roles, "pad", "unk", "mask")
    first = [("<s>NOTUSED", 0.0), pad, ("</s>NOTUSED", 0.0), unk, ("<unk>NOTUSED", -100.0)]
    return _words(
        model,
        [*first, *_scored(model)[1:], mask],
        first.index(unk),
        prefix=config.flag("add_prefix_space", True),
    )


def _albert(model: Model, config: Config, _: Roles) -> Spec:
    spec = _words(model, _scored(model), 1, prefix=config.flag("add_prefix_space", True))
    quotes = [build.replace("``", '"'), build.replace("''", '"')]
    accents = [] if config.flag("keep_accents", False) else [step("NFKD"), step("StripAccents")]
    case = [step("Lowercase")] if config.flag("do_lower_case", True) else []
    spec.normalizers = quotes + accents + case + spec.normalizers
    return spec


@dataclass(frozen=True)
class TokenizerClass:
    # The format of the vocabulary that it reads, and the name that it looks for.
    source_format: str
    file: str
    pipeline: Callable[[Any, Config, Roles], Spec]
    post_processors: PostProcessors = _bos_eos
    roles: dict[str, Token] = field(default_factory=dict)


def _named(**roles: Token) -> dict[str, Token]:
    return roles


_END = "<|endoftext|>"
_STRIPPING_MASK = Declared(content="<mask>", special=True, lstrip=True)
_BERT = _named(unk="[UNK]", sep="[SEP]", pad="[PAD]", cls="[CLS]", mask="[MASK]")
_DEBERTA = _BERT | _named(bos="[CLS]", eos="[SEP]")
_LLAMA = _named(bos="<s>", eos="</s>", unk="<unk>")
_ROBERTA = _LLAMA | _named(sep="</s>", pad="<pad>", cls="<s>", mask="<mask>")
_GPT2 = _named(bos=_END, eos=_END, unk=_END)
_SPM = "sentencepiece"
_WORDS = "vocab.txt", file_names.WORD_LIST
_MERGES = "vocab.json", file_names.VOCAB

GENERIC = "TokenizersBackend"
CLASSES = {
    GENERIC: TokenizerClass(_SPM, file_names.MODEL, _generic),
    "AlbertTokenizer": TokenizerClass(
        _SPM, file_names.SPIECE, _albert, _albert_template, _DEBERTA | _named(unk="<unk>", pad="<pad>")
    ),
    "BertTokenizer": TokenizerClass(*_WORDS, _bert, _BERT_TEMPLATE, _BERT),
    "CamembertTokenizer": TokenizerClass(
        _SPM, file_names.SENTENCEPIECE_BPE, _camembert, _XLM_TEMPLATE, _ROBERTA | _named(mask=_STRIPPING_MASK)
    ),
    "DebertaTokenizer": TokenizerClass(
        *_MERGES, _gpt2, _template("cls A sep", "cls A sep sep B sep"), _DEBERTA
    ),
    "DebertaV2Tokenizer": TokenizerClass(_SPM, file_names.SPM, _deberta_v2, _BERT_TEMPLATE, _DEBERTA),
    "GemmaTokenizer": TokenizerClass(
        _SPM,
        file_names.MODEL,
        _gemma,
        roles=_named(bos="<bos>", eos="<eos>", unk="<unk>", pad="<pad>", mask="<mask>"),
    ),
    "GPT2Tokenizer": TokenizerClass(*_MERGES, _gpt2, roles=_GPT2),
    "GPTNeoXTokenizer": TokenizerClass(*_MERGES, _gpt_neox, roles=_GPT2 | _named(pad="<|padding|>")),
    "LlamaTokenizer": TokenizerClass(_SPM, file_names.MODEL, _llama, roles=_LLAMA),
    "MPNetTokenizer": TokenizerClass(
        *_WORDS, _bert, _mpnet_template, _ROBERTA | _named(unk="[UNK]", mask=_STRIPPING_MASK)
    ),
    "Qwen2Tokenizer": TokenizerClass(*_MERGES, _qwen2, roles=_named(eos=_END, unk=_END, pad=_END)),
    "RobertaTokenizer": TokenizerClass(*_MERGES, _gpt2, _roberta_template, _ROBERTA),
    "T5Tokenizer": TokenizerClass(
        _SPM,
        file_names.SPIECE,
        _t5,
        _template("A eos", "A eos B eos"),
        _named(eos="</s>", unk="<unk>", pad="<pad>"),
    ),
    "XLMRobertaTokenizer": TokenizerClass(
        _SPM, file_names.SENTENCEPIECE_BPE, _xlm_roberta, _XLM_TEMPLATE, _ROBERTA
    ),
}
