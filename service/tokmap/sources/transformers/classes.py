"""transformers' tokenizer classes: for each, its pipeline, its post-processor and its special tokens."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from tokmap.errors import UnsupportedError
from tokmap.sources import build
from tokmap.sources.transformers import pipelines, roles
from tokmap.sources.transformers.config import Config, Declared, Token, content
from tokmap.spec import AddedToken, Spec, Step


@dataclass
class Ends:
    """What a class makes its post-processor from."""

    config: Config
    roles: Mapping[str, str]
    ids: Mapping[str, int]
    # A tokenizer.json's own post-processors; None without that file, whose presence hides add_bos_token.
    stored: list[Step] | None = None

    def asks_for(self, role: str, default: bool = False) -> bool:
        return default if self.stored is not None else bool(self.config.flag(f"add_{role}_token", default))

    def bos_eos(self, *, bos: bool = False) -> list[Step]:
        return build.bos_eos(self.roles, self.ids, bos=self.asks_for("bos", bos), eos=self.asks_for("eos"))

    def token(self, role: str) -> list[str | int]:
        return [*build.token_of(role, self.roles, self.ids)]


PostProcessors = Callable[[Ends], list[Step]]


def _stored(ends: Ends) -> list[Step]:
    return ends.stored or ends.bos_eos()


def _template(single: str, pair: str) -> PostProcessors:
    return lambda ends: [build.template(single, pair, ends.roles, ends.ids)]


_BERT_TEMPLATE = _template("cls A sep", "cls A sep B:1 sep:1")
_XLM_TEMPLATE = _template("bos A eos", "bos A eos eos B eos")


def _albert_template(ends: Ends) -> list[Step]:
    if ends.stored is None and {"add_bos_token", "add_eos_token"} & ends.config.settings.keys():
        return ends.bos_eos()
    return ends.stored or _BERT_TEMPLATE(ends)


def _roberta_processing(ends: Ends, first: str, last: str, *, trim: bool, prefix: bool = False) -> list[Step]:
    tokens = {"sep": ends.token(last), "cls": ends.token(first)}
    return [build.step("RobertaProcessing", **tokens, trim_offsets=trim, add_prefix_space=prefix)]


def _roberta_template(ends: Ends) -> list[Step]:
    trim, prefix = ends.config.flag("trim_offsets", True), ends.config.flag("add_prefix_space", False)
    return _roberta_processing(ends, "cls", "sep", trim=bool(trim), prefix=bool(prefix))


def _herbert_template(ends: Ends) -> list[Step]:
    return [build.step("BertProcessing", sep=[ends.token("sep")[0], 2], cls=[ends.token("cls")[0], 0])]


def _whisper_template(ends: Ends) -> list[Step]:
    if ends.config.settings.get("language"):
        raise UnsupportedError("a WhisperTokenizer with a fixed language is not supported")
    task = ends.config.settings.get("task")
    timed = ends.config.flag("predict_timestamps", False)
    names = ["startoftranscript", *([str(task)] if task else []), *([] if timed else ["notimestamps"])]
    tokens = {f"prefix{at}": f"<|{name}|>" for at, name in enumerate(names)}
    start = " ".join(tokens)
    return [build.template(f"{start} A eos", f"{start} A B:1 eos:1", {**ends.roles, **tokens}, ends.ids)]


def sentinels(config: Config) -> list[str]:
    """T5's <extra_id_N> tokens."""
    return [f"<extra_id_{number}>" for number in range(config.number("extra_ids", 100))]


def _with_sentinels(config: Config, given: list[Token]) -> list[Token]:
    return given if any("<extra_id_" in content(token) for token in given) else [*given, *sentinels(config)]


@dataclass(frozen=True)
class TokenizerClass:
    # None where the vocabulary's file says it all.
    pipeline: Callable[[pipelines.Parts], Spec] | None
    # None marks a role that the class leaves empty on purpose.
    roles: Mapping[str, Token | None] = field(default_factory=dict)
    post_processors: PostProcessors = _stored
    # Its further special tokens, from a config's additional_special_tokens.
    additional: Callable[[Config, list[Token]], list[Token]] = lambda _, given: given
    # Some classes end by adding their special tokens once more, as plain ones or with their flags.
    adds_again: Literal["plain", "flagged"] | None = None
    # A subclass with no constructor of its own is given a tokenizer.json whole.
    keeps_file: bool = False

    def named(self, config: Config, more: Mapping[str, Token] | None = None) -> dict[str, Token]:
        """The config's roles over the class's, and those over `more`."""
        named = roles.merged({**(more or {}), **self.roles}, config)
        # A class whose mask strips spaces makes it do so wherever the config gives it as a plain string.
        if isinstance(mask := self.roles.get("mask"), Declared) and isinstance(named.get("mask"), str):
            named["mask"] = replace(mask, content=content(named["mask"]))
        return named

    def added_again(self, config: Config, named: Mapping[str, Token], extra: list[Token]) -> list[AddedToken]:
        if self.adds_again is None:
            return []
        if self.adds_again == "plain":
            return [AddedToken(content(token), 0) for token in [*named.values(), *extra]]
        listed = {token.content: token for token in config.added.values()}
        given = [listed.get(content(t), t) if role in config.roles else t for role, t in named.items()]
        return [
            AddedToken(token, 0) if isinstance(token, str) else token.added(special=True)
            for token in [*given, *extra]
        ]


def _named(**roles: Token | None) -> dict[str, Token | None]:
    return roles


_END = "<|endoftext|>"
_STRIPPING = _named(mask=Declared(content="<mask>", special=True, lstrip=True))
_BERT = _named(unk="[UNK]", sep="[SEP]", pad="[PAD]", cls="[CLS]", mask="[MASK]")
_DEBERTA = _BERT | _named(bos="[CLS]", eos="[SEP]")
_ALBERT = _DEBERTA | _named(unk="<unk>", pad="<pad>")
_LLAMA = _named(bos="<s>", eos="</s>", unk="<unk>")
_ROBERTA = _LLAMA | _named(sep="</s>", pad="<pad>", cls="<s>", mask="<mask>")
_XLNET = _ROBERTA | _named(sep="<sep>", cls="<cls>")
_GPT2 = _named(bos=_END, eos=_END, unk=_END, pad=None)
_QWEN = _named(eos=_END, unk=_END, pad=_END)
_GEMMA = _named(bos="<bos>", eos="<eos>", unk="<unk>", pad="<pad>", mask="<mask>")
_T5 = _named(eos="</s>", unk="<unk>", pad="<pad>")
_COHERE = _named(
    bos="<BOS_TOKEN>",
    eos="<|END_OF_TURN_TOKEN|>",
    unk="<UNK>",
    sep="<SEP>",
    pad="<PAD>",
    cls="<CLS>",
    mask="<MASK_TOKEN>",
)
_INFILLING = _named(prefix="▁<PRE>", middle="▁<MID>", suffix="▁<SUF>", eot="▁<EOT>", fill="<FILL_ME>")


def _with_infilling(config: Config, given: list[Token]) -> list[Token]:
    """The models that cannot fill in a middle set these to null."""
    return [*given, *filter(None, (config.roles.get(role, usual) for role, usual in _INFILLING.items()))]


GENERIC = "TokenizersBackend"
CLASSES = {
    GENERIC: TokenizerClass(None),
    "AlbertTokenizer": TokenizerClass(pipelines.albert, _ALBERT, _albert_template),
    "BarthezTokenizer": TokenizerClass(pipelines.barthez, _ROBERTA | _STRIPPING),
    "BertTokenizer": TokenizerClass(pipelines.bert, _BERT, _BERT_TEMPLATE),
    "BigBirdTokenizer": TokenizerClass(
        pipelines.big_bird,
        _BERT | _LLAMA | _named(pad="<pad>", mask=Declared(content="[MASK]", lstrip=True)),
        _BERT_TEMPLATE,
    ),
    "BlenderbotTokenizer": TokenizerClass(pipelines.blenderbot, _ROBERTA | _STRIPPING),
    "CamembertTokenizer": TokenizerClass(
        pipelines.camembert,
        _ROBERTA | _STRIPPING,
        _XLM_TEMPLATE,
        lambda _, given: given or ["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"],
    ),
    "CLIPTokenizer": TokenizerClass(
        pipelines.clip,
        _QWEN | _named(bos="<|startoftext|>"),
        lambda ends: _roberta_processing(ends, "bos", "eos", trim=False),
    ),
    "CodeGenTokenizer": TokenizerClass(pipelines.gpt2, _GPT2),
    "CodeLlamaTokenizer": TokenizerClass(
        pipelines.code_llama,
        _LLAMA | _INFILLING,
        lambda ends: ends.bos_eos(bos=True),
        _with_infilling,
    ),
    "CohereTokenizer": TokenizerClass(pipelines.cohere, _COHERE, adds_again="flagged"),
    "DebertaTokenizer": TokenizerClass(
        pipelines.gpt2, _DEBERTA, _template("cls A sep", "cls A sep sep B sep")
    ),
    "DebertaV2Tokenizer": TokenizerClass(pipelines.deberta_v2, _DEBERTA, _BERT_TEMPLATE),
    "DPRQuestionEncoderTokenizer": TokenizerClass(pipelines.dpr, _BERT, _BERT_TEMPLATE),
    "ErgoTokenizer": TokenizerClass(
        pipelines.ergo, _GEMMA | _named(eos="<ctrl100>", mask=None), Ends.bos_eos
    ),
    "FunnelTokenizer": TokenizerClass(
        pipelines.funnel, _XLNET, _template("cls:2 A sep", "cls:2 A sep B:1 sep:1")
    ),
    "GemmaTokenizer": TokenizerClass(pipelines.gemma, _GEMMA),
    "GPT2Tokenizer": TokenizerClass(pipelines.gpt2, _GPT2),
    "GPTNeoXTokenizer": TokenizerClass(pipelines.gpt_neox, _GPT2 | _named(pad="<|padding|>"), Ends.bos_eos),
    "HerbertTokenizer": TokenizerClass(
        pipelines.herbert, _ROBERTA | _named(bos=None, eos=None), _herbert_template
    ),
    "LlamaTokenizer": TokenizerClass(pipelines.llama, _LLAMA),
    "MPNetTokenizer": TokenizerClass(
        pipelines.bert,
        _ROBERTA | _STRIPPING | _named(unk="[UNK]"),
        lambda ends: _roberta_processing(ends, "cls", "sep", trim=True),
    ),
    "OpenAIGPTTokenizer": TokenizerClass(pipelines.openai_gpt, _named(unk="<unk>")),
    "Qwen2Tokenizer": TokenizerClass(pipelines.qwen2, _QWEN, adds_again="plain"),
    "Qwen3_5Tokenizer": TokenizerClass(pipelines.qwen3_5, _QWEN),
    "ReformerTokenizer": TokenizerClass(
        pipelines.reformer, _named(eos="</s>", unk="<unk>"), adds_again="flagged"
    ),
    "RemBertTokenizer": TokenizerClass(
        pipelines.rembert,
        _ALBERT,
        lambda ends: _BERT_TEMPLATE(ends) if ends.stored else [],
        adds_again="flagged",
    ),
    "RobertaTokenizer": TokenizerClass(pipelines.gpt2, _ROBERTA, _roberta_template),
    "Siglip2Tokenizer": TokenizerClass(pipelines.siglip2, _GEMMA),
    "T5Tokenizer": TokenizerClass(pipelines.t5, _T5, _template("A eos", "A eos B eos"), _with_sentinels),
    "VideoPrismTokenizer": TokenizerClass(pipelines.t5, _T5, additional=_with_sentinels),
    "WhisperTokenizer": TokenizerClass(
        pipelines.gpt2, _named(bos=_END, eos=_END, unk=_END), _whisper_template
    ),
    "XGLMTokenizer": TokenizerClass(
        pipelines.xglm,
        _ROBERTA | _named(mask=None),
        _template("eos A", "eos A eos eos B"),
        lambda _, given: [*given, *(f"<madeupword{number}>" for number in range(7))],
    ),
    "XLMRobertaTokenizer": TokenizerClass(pipelines.xlm_roberta, _ROBERTA, _XLM_TEMPLATE),
    "XLNetTokenizer": TokenizerClass(
        pipelines.xlnet,
        _XLNET | _STRIPPING,
        _template("A sep cls:2", "A sep B:1 sep:1 cls:2"),
        lambda _, given: given or ["<eop>", "<eod>"],
    ),
}
CLASSES["ConvBertTokenizer"] = replace(CLASSES["BertTokenizer"], keeps_file=True)
CLASSES["FNetTokenizer"] = replace(CLASSES["AlbertTokenizer"], keeps_file=True, post_processors=_stored)
