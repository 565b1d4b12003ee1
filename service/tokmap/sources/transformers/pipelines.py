"""The steps that each of transformers' tokenizer classes puts around a vocabulary."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tokmap.errors import SourceError
from tokmap.sources import build, vocabulary
from tokmap.sources.build import MARKER, replace_regex, step
from tokmap.sources.transformers.config import Config
from tokmap.spec import Spec, Step

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
QWEN2_PATTERN = _CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
QWEN3_5_PATTERN = (
    _CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + _SPACES
)
_CLIP_PATTERN = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
_END_OF_WORD = "</w>"
_STRIP_END = step("Strip", strip_left=False, strip_right=True)
_ONE_SPACE = replace_regex(" {2,}", " ")
_QUOTES = [build.replace("``", '"'), build.replace("''", '"')]
_NO_ACCENTS = [step("NFKD"), step("StripAccents")]
_WITHOUT_CHARSMAP = [replace_regex(r"\s{2,}|[\n\r\t]", " "), step("NFC"), _STRIP_END]
_DIGITS = step("Digits", individual_digits=True)


@dataclass
class Parts:
    """All that a class is given. Of `tokens`, only the vocabulary, merges and scores count."""

    tokens: Spec
    charsmap: list[Step]
    config: Config
    roles: Mapping[str, str]
    # A SentencePiece model's own.
    unk_id: int | None = None

    def flag(self, name: str, default: bool) -> bool:
        return bool(self.config.flag(name, default))

    def lowercase(self, default: bool) -> list[Step]:
        return [step("Lowercase")] if self.flag("do_lower_case", default) else []

    def scheme(self, otherwise: str = "never") -> str:
        return "always" if self.flag("add_prefix_space", True) else otherwise

    @property
    def unk(self) -> str:
        """The classes spell a missing token as Python does."""
        return self.roles.get("unk", "None")

    def unscored_unk_id(self, default: int) -> int:
        entries = enumerate(zip(self.tokens.vocab, self.tokens.scores.tolist(), strict=False))
        return next((index for index, entry in entries if entry == (self.unk, 0.0)), default)

    def bpe(self, model: Step | None = None) -> Spec:
        return Spec(model or build.bpe(), self._unique_vocab(), self.tokens.merges)

    def word_piece(self) -> Spec:
        model = step(
            "WordPiece", unk_token=self.unk, continuing_subword_prefix="##", max_input_chars_per_word=100
        )
        return Spec(model, self._unique_vocab())

    def unigram(self, unk_id: int, normalizers: list[Step], scheme: str, *, words: bool = False) -> Spec:
        """With `words`, whitespace of every kind separates."""
        if self.tokens.model["type"] != "Unigram":
            raise SourceError(f"the class needs a Unigram model, not {self.tokens.model['type']}")
        if not 0 <= unk_id < len(self.tokens.vocab):
            raise SourceError(f"the unknown piece's id, {unk_id}, is not in the vocabulary")
        metaspace = build.metaspace(scheme)
        return Spec(
            step("Unigram", unk_id=unk_id, byte_fallback=False),
            self.tokens.vocab,
            scores=self.tokens.scores,
            normalizers=normalizers,
            pre_tokenizers=[step("WhitespaceSplit"), metaspace] if words else [metaspace],
            decoders=[metaspace],
        )

    def _unique_vocab(self) -> list[str | None]:
        is_list = self.tokens.model["type"] == "Unigram"
        return vocabulary.by_id(vocabulary.model_ids(self.tokens)) if is_list else self.tokens.vocab


def _bert_words(
    spec: Spec,
    decoder: Step,
    *,
    lowercase: bool,
    accents: bool | None = None,
    han: bool = True,
    clean: bool = True,
) -> Spec:
    normalizer = step(
        "BertNormalizer",
        clean_text=clean,
        handle_chinese_chars=han,
        strip_accents=accents,
        lowercase=lowercase,
    )
    return replace(
        spec, normalizers=[normalizer], pre_tokenizers=[step("BertPreTokenizer")], decoders=[decoder]
    )


def bert(parts: Parts, *, lowercase: bool = True, clean: bool = True) -> Spec:
    return _bert_words(
        parts.word_piece(),
        step("WordPiece", prefix="##", cleanup=True),
        lowercase=parts.flag("do_lower_case", lowercase),
        accents=parts.config.flag("strip_accents", None),
        han=parts.flag("tokenize_chinese_chars", True),
        clean=clean,
    )


def dpr(parts: Parts) -> Spec:
    """It keeps do_lower_case to itself, so BERT's default holds."""
    spec = bert(parts)
    return replace(spec, normalizers=[spec.normalizers[0] | {"lowercase": True}])


def funnel(parts: Parts) -> Spec:
    return bert(parts, clean=parts.flag("clean_text", True))


def _suffixed(parts: Parts) -> Spec:
    return parts.bpe(build.bpe(parts.unk) | {"end_of_word_suffix": _END_OF_WORD})


def herbert(parts: Parts) -> Spec:
    return _bert_words(
        _suffixed(parts), step("BPEDecoder", suffix=_END_OF_WORD), lowercase=False, accents=False
    )


def openai_gpt(parts: Parts) -> Spec:
    return _bert_words(_suffixed(parts), step("BPEDecoder", suffix=_END_OF_WORD), lowercase=True)


def clip(parts: Parts) -> Spec:
    words = step("Split", pattern={"Regex": _CLIP_PATTERN}, behavior="Removed", invert=True)
    return replace(
        _suffixed(parts),
        normalizers=[step("NFC"), replace_regex(r"\s+", " "), step("Lowercase")],
        pre_tokenizers=[words, build.byte_level()],
        decoders=[build.byte_level(add_prefix_space=True)],
    )


def gpt2(parts: Parts, *, prefix: bool = False) -> Spec:
    return replace(
        parts.bpe(),
        pre_tokenizers=[build.byte_level(add_prefix_space=parts.flag("add_prefix_space", prefix))],
        decoders=[build.byte_level(add_prefix_space=True)],
    )


def blenderbot(parts: Parts) -> Spec:
    return gpt2(parts, prefix=True)


def gpt_neox(parts: Parts) -> Spec:
    return replace(gpt2(parts), normalizers=[step("NFC")])


def cohere(parts: Parts) -> Spec:
    spec = gpt_neox(parts)
    return replace(spec, pre_tokenizers=[_DIGITS, *spec.pre_tokenizers])


def qwen2(parts: Parts, pattern: str = QWEN2_PATTERN) -> Spec:
    spec = gpt_neox(parts)
    return replace(
        spec, pre_tokenizers=[build.isolate(pattern), spec.pre_tokenizers[0] | {"use_regex": False}]
    )


def qwen3_5(parts: Parts) -> Spec:
    return qwen2(parts, QWEN3_5_PATTERN)


def _marked(parts: Parts, unk: str | None, scheme: str, *, strip_prefix: bool) -> Spec:
    return replace(
        parts.bpe(build.bpe(unk, fuse_unk=True, byte_fallback=True)),
        pre_tokenizers=[build.metaspace(scheme, split=False)],
        decoders=build.marker_decoders(byte_fallback=True, strip_prefix=strip_prefix),
    )


def llama(parts: Parts) -> Spec:
    prefix = parts.config.flag("add_prefix_space", None) is not False
    scheme = "always" if parts.flag("legacy", False) else "first"
    return _marked(parts, None, scheme if prefix else "never", strip_prefix=prefix)


def code_llama(parts: Parts) -> Spec:
    prefix = parts.config.flag("add_prefix_space", None) is not False
    return _marked(parts, parts.unk, "first" if prefix else "never", strip_prefix=True)


def ergo(parts: Parts) -> Spec:
    spec = _marked(parts, parts.unk, "never", strip_prefix=False)
    return replace(spec, normalizers=[build.replace(" ", MARKER)], pre_tokenizers=[])


def gemma(parts: Parts) -> Spec:
    spaces = step("Split", pattern={"String": " "}, behavior="MergedWithPrevious", invert=False)
    return replace(ergo(parts), pre_tokenizers=[spaces])


def siglip2(parts: Parts) -> Spec:
    spec = gemma(parts)
    return replace(spec, normalizers=[step("Lowercase"), *spec.normalizers])


def reformer(parts: Parts) -> Spec:
    return replace(
        parts.bpe(build.bpe(parts.unk, fuse_unk=True)),
        normalizers=[*parts.charsmap, _ONE_SPACE] if parts.charsmap else [],
        pre_tokenizers=[build.metaspace("always")],
        decoders=[build.metaspace("always")],
    )


def albert(parts: Parts) -> Spec:
    accents = [] if parts.flag("keep_accents", False) else _NO_ACCENTS
    return parts.unigram(
        1, _QUOTES + accents + parts.lowercase(True) + parts.charsmap, parts.scheme(), words=True
    )


def barthez(parts: Parts) -> Spec:
    mapped = [*parts.charsmap, _STRIP_END, replace_regex(" {2,}", MARKER)]
    return parts.unigram(3, mapped if parts.charsmap else _WITHOUT_CHARSMAP, parts.scheme())


def big_bird(parts: Parts) -> Spec:
    spaces = [replace_regex(r" +\z", ""), replace_regex(" {2,}", MARKER)]
    return parts.unigram(parts.unscored_unk_id(100), spaces, parts.scheme())


def camembert(parts: Parts) -> Spec:
    unk_id = parts.tokens.vocab.index(parts.unk) if parts.unk in parts.tokens.vocab else 0
    return parts.unigram(unk_id, parts.charsmap, parts.scheme(), words=True)


def deberta_v2(parts: Parts) -> Spec:
    spaces = [*parts.charsmap, _STRIP_END, _ONE_SPACE] if parts.charsmap else _WITHOUT_CHARSMAP
    unk_id = parts.unscored_unk_id(parts.config.number("unk_id", 1) if parts.unk_id is None else parts.unk_id)
    spec = parts.unigram(unk_id, parts.lowercase(False) + spaces, parts.scheme("first"))
    if parts.flag("split_by_punct", False):
        spec.pre_tokenizers.insert(0, step("Punctuation", behavior="Isolated"))
    return spec


def rembert(parts: Parts) -> Spec:
    accents = [] if parts.flag("keep_accents", True) else _NO_ACCENTS
    return parts.unigram(
        2, [*_QUOTES, _ONE_SPACE, *accents, *parts.lowercase(False), *parts.charsmap], parts.scheme()
    )


def t5(parts: Parts) -> Spec:
    return parts.unigram(2, parts.charsmap, "always", words=True)


def xglm(parts: Parts) -> Spec:
    return parts.unigram(3, [*parts.charsmap, _ONE_SPACE], parts.scheme())


def xlm_roberta(parts: Parts) -> Spec:
    return parts.unigram(3, parts.charsmap, parts.scheme(), words=True)


def xlnet(parts: Parts) -> Spec:
    normalizers = _QUOTES + _NO_ACCENTS + parts.lowercase(False) + parts.charsmap
    return parts.unigram(parts.config.number("unk_id", 0), normalizers, "always", words=True)
