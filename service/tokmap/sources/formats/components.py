"""Resolves tokenizer.json components as tokenizers 0.23 does, to flat lists of fully spelled steps."""

import base64
import functools
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources.documents import U32, checked, show
from tokmap.spec import Step

MAX_STEPS = 1000
_MAX_NESTING = 64

_Character = Annotated[str, Meta(min_length=1, max_length=1)]
_Size = Annotated[int, Meta(ge=0)]
_Pattern = Annotated[dict[Literal["String", "Regex"], str], Meta(min_length=1, max_length=1)]
_Behavior = Literal["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


class _Slot(TypedDict):
    id: str
    type_id: U32


class _TemplateToken(TypedDict):
    id: str
    ids: list[U32]
    tokens: list[str]


_Piece = Annotated[dict[Literal["Sequence", "SpecialToken"], _Slot], Meta(min_length=1, max_length=1)]
_Template = list[_Piece]

# Each field is its type, or its type and its default.
_BYTE_LEVEL = {"add_prefix_space": bool, "trim_offsets": bool, "use_regex": (bool, True)}
_REPLACE = {"pattern": _Pattern, "content": str}
_METASPACE = {
    "replacement": _Character,
    "prepend_scheme": (Literal["always", "first", "never"], "always"),
    "split": (bool | None, True),
    "add_prefix_space": (bool | None, None),
}


def _fieldless(*names: str) -> dict[str, dict[str, Any]]:
    return {name: {} for name in names}


@dataclass(frozen=True, eq=False)
class Stage:
    """One place in the pipeline, and the components that may stand there."""

    key: str
    sequence_key: str
    fields: dict[str, dict[str, Any]]
    # Components that the reference recognises by their fields alone, in the order it tries them.
    untyped: tuple[str, ...] = ()
    aliases: dict[str, str] = field(default_factory=dict)


NORMALIZER = Stage(
    "normalizer",
    "normalizers",
    {
        "BertNormalizer": {
            "clean_text": bool,
            "handle_chinese_chars": bool,
            "strip_accents": (bool | None, None),
            "lowercase": bool,
        },
        "Strip": {"strip_left": bool, "strip_right": bool},
        "Sequence": {"normalizers": list[Any]},
        "Precompiled": {"precompiled_charsmap": str},
        # tokmap's own, for a flat export of a SentencePiece model.
        "SentencePieceMap": {"precompiled_charsmap": str, "kept": list[Annotated[str, Meta(min_length=1)]]},
        "Replace": _REPLACE,
        "Prepend": {"prepend": str},
        **_fieldless("NFC", "NFD", "NFKC", "NFKD", "Nmt", "Lowercase", "StripAccents", "ByteLevel"),
    },
    untyped=("BertNormalizer", "Strip", "Sequence", "Precompiled", "Replace", "Prepend"),
    aliases={"Bert": "BertNormalizer"},
)
PRE_TOKENIZER = Stage(
    "pre_tokenizer",
    "pretokenizers",
    {
        "ByteLevel": _BYTE_LEVEL,
        "CharDelimiterSplit": {"delimiter": _Character},
        "Digits": {"individual_digits": bool},
        "FixedLength": {"length": (Annotated[int, Meta(gt=0)], 5)},
        "Metaspace": _METASPACE,
        "Punctuation": {"behavior": (_Behavior, "Isolated")},
        "Sequence": {"pretokenizers": list[Any]},
        # tokmap's own, for a flat export of Kimi's tokenizer.
        "Slices": dict.fromkeys(("length", "run"), Annotated[int, Meta(gt=0, lt=2**31)]),
        "Split": {
            "pattern": _Pattern,
            "behavior": _Behavior,
            "invert": bool,
            "dialect": (Literal["tiktoken"] | None, None),
        },
        **_fieldless("BertPreTokenizer", "UnicodeScripts", "Whitespace", "WhitespaceSplit"),
    },
)
POST_PROCESSOR = Stage(
    "post_processor",
    "processors",
    {
        "RobertaProcessing": {
            "sep": tuple[str, U32],
            "cls": tuple[str, U32],
            "trim_offsets": bool,
            "add_prefix_space": bool,
        },
        "BertProcessing": {"sep": tuple[str, U32], "cls": tuple[str, U32]},
        "ByteLevel": _BYTE_LEVEL,
        "TemplateProcessing": {
            "single": _Template,
            "pair": _Template,
            "special_tokens": dict[str, _TemplateToken],
        },
        "Sequence": {"processors": list[Any]},
    },
    untyped=("RobertaProcessing", "BertProcessing", "TemplateProcessing"),
)
DECODER = Stage(
    "decoder",
    "decoders",
    {
        "BPEDecoder": {"suffix": str},
        "ByteFallback": {},
        "ByteLevel": _BYTE_LEVEL,
        "CTC": {"pad_token": str, "word_delimiter_token": str, "cleanup": bool},
        "Fuse": {},
        "Metaspace": _METASPACE,
        "Replace": _REPLACE,
        "Sequence": {"decoders": list[Any]},
        "Strip": {"content": _Character, "start": _Size, "stop": _Size},
        "WordPiece": {"prefix": str, "cleanup": bool},
    },
    untyped=("BPEDecoder", "WordPiece", "CTC", "Replace", "Strip"),
)


def steps(stage: Stage, component: object) -> list[Step]:
    """The steps of `component`, in order, with every Sequence opened."""
    found: list[Step] = []
    pending = [] if component is None else [(component, 0)]
    for _ in range(MAX_STEPS):
        if not pending:
            return found
        component, depth = pending.pop()
        if depth > _MAX_NESTING:
            raise UnsupportedError(f"{stage.key} nests Sequences more than {_MAX_NESTING} deep")
        step = _resolve(stage, component)
        if step["type"] == "Sequence":
            pending += [(child, depth + 1) for child in reversed(step[stage.sequence_key])]
        else:
            found.append(_settle(stage, step))
    raise UnsupportedError(f"{stage.key} has {MAX_STEPS} components or more")


def record(name: str, fields: dict[str, Any]) -> type[msgspec.Struct]:
    described: list[Any] = [
        (key, *kind) if isinstance(kind, tuple) else (key, kind) for key, kind in fields.items()
    ]
    return msgspec.defstruct(name, described, kw_only=True)


def filled(schema: type[msgspec.Struct], component: dict[str, Any], place: str) -> Step:
    """The step named after `schema`, with its fields alone, checked and with their defaults."""
    given = {key: component[key] for key in schema.__struct_fields__ if key in component}
    fields = msgspec.json.decode(msgspec.json.encode(checked(schema, given, place)))
    return {"type": schema.__name__, **fields}


@functools.cache
def _schema(stage: Stage, name: str) -> type[msgspec.Struct]:
    return record(name, stage.fields[name])


def _as(stage: Stage, name: str, component: dict[str, Any]) -> Step:
    if name == "Sequence" and isinstance(children := component.get(stage.sequence_key), list):
        return {"type": name, stage.sequence_key: children}  # They are checked in their turn.
    return filled(_schema(stage, name), component, f"{stage.key} {name}")


def _resolve(stage: Stage, component: object) -> Step:
    if not isinstance(component, dict):
        raise SourceError(f"{stage.key} must be an object, not {show(component)}")
    name = str(component.get("type"))
    name = stage.aliases.get(name, name)
    # The reference never trusts a post-processor's type: a RobertaProcessing that lacks its flags is BERT's.
    if name not in stage.fields or (stage is POST_PROCESSOR and name != "ByteLevel"):
        for candidate in stage.untyped:
            try:
                return _as(stage, candidate, component)
            except SourceError:
                continue
    if name in stage.fields:
        return _as(stage, name, component)
    if "type" not in component:
        raise SourceError(f"{stage.key} has no type, and its fields are those of no known component")
    raise UnsupportedError(f"unknown {stage.key} type {show(component['type'])}")


def _settle(stage: Stage, step: Step) -> Step:
    """Rewrites legacy fields, and checks what a field's type cannot say."""
    match step["type"]:
        case "Metaspace":
            if step.pop("add_prefix_space") is False and step["prepend_scheme"] != "never":
                raise SourceError(
                    f'{stage.key} Metaspace: add_prefix_space is false, so prepend_scheme must be "never"'
                )
            step["split"] = step["split"] is not False
        case "Split" if step["dialect"] is None:
            del step["dialect"]
        case "Precompiled" | "SentencePieceMap":
            check_charsmap(step["precompiled_charsmap"])
        case "TemplateProcessing":
            _check_template(step)
    return step


def check_charsmap(encoded: str) -> None:
    try:
        charsmap = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        trie_end = 4 + int.from_bytes(charsmap[:4], "little") // 4 * 4
        charsmap[trie_end:].decode()
    except ValueError as error:
        raise SourceError(f"normalizer Precompiled: the character map is damaged ({error})") from error
    if trie_end > len(charsmap):
        raise SourceError("normalizer Precompiled: the character map is truncated")


def _check_template(step: Step) -> None:
    step["special_tokens"] = dict(sorted(step["special_tokens"].items()))
    for template, sequences in ("single", ["A"]), ("pair", ["A", "B"]):
        for piece in step[template]:
            ((kind, slot),) = piece.items()
            if slot["id"] not in (sequences if kind == "Sequence" else step["special_tokens"]):
                raise SourceError(f"post_processor: the {template} template cannot use {show(slot['id'])}")
    for name, token in step["special_tokens"].items():
        if len(token["ids"]) != len(token["tokens"]):
            raise SourceError(f"post_processor: {show(name)} has unequal numbers of ids and tokens")
