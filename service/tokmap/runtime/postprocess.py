"""What the post-processors put around one text or a pair."""

import operator
from dataclasses import dataclass, replace

from tokmap._kernels import join_arrays
from tokmap.errors import UnsupportedError
from tokmap.spec import MAX_IDS, Ids, Step

# For each time that spaces are trimmed from a text's offsets: whether a prefix space is spared, and
# whether the text's first token then comes first.
Trims = tuple[tuple[bool, bool], ...]


@dataclass(frozen=True)
class Part:
    """One of the texts, one token of the template, or a run of padding."""

    type_id: int
    # 0 for the text, 1 for its pair, None for a template token.
    text: int | None = None
    id: int = 0
    token: str = ""
    special: bool = False
    trims: Trims = ()
    # Most processors of the reference forget to give a text's type to its overflowing windows.
    overflow_type_id: int = 0
    pads: bool = False
    copies: int = 1
    # What `Encoding.sequence_ids` says of a text, in its first window and in the later ones.
    sequence: int | None = None
    overflow_sequence: int | None = None

    def __post_init__(self) -> None:
        in_range = operator.index(self.id) in range(MAX_IDS) and operator.index(self.type_id) in range(2**32)
        if not in_range or not isinstance(self.token, str):
            raise UnsupportedError(f"a post-processor adds the token {self.token!r} with an id out of range")


# The reference passes a list of encodings from one processor to the next.
_Groups = list[list[Part]]


def layout(steps: list[Step], pair: bool, add_special_tokens: bool) -> list[Part]:
    groups = [[_text_part(text, bool(steps), pair)] for text in range(1 + pair)]
    for step in steps:
        if step.get("trim_offsets"):
            groups = [
                [
                    replace(part, trims=(*part.trims, (step["add_prefix_space"], at == 0)))
                    for at, part in enumerate(group)
                ]
                for group in groups
            ]
        if step["type"] == "RobertaProcessing":
            groups = [_typed(group, 0) for group in groups]
        if step["type"] == "TemplateProcessing":
            groups = _fill_template(step, groups, add_special_tokens)
        elif step["type"] in ("BertProcessing", "RobertaProcessing") and add_special_tokens:
            groups = [_wrap(step, group, at == 0) for at, group in enumerate(groups)]
    return [part for group in groups for part in group]


def joined(parts: list[Part], texts: list[Ids]) -> Ids:
    """The ids of a layout, given those of its texts."""
    return join_arrays([(part.id, part.copies) if part.text is None else texts[part.text] for part in parts])


def check_windows(parts: list[Part]) -> None:
    if any(part.text is None and part.type_id != part.overflow_type_id for part in parts):
        raise UnsupportedError("windows are not supported where a post-processor retypes another's tokens")


def reserved_length(steps: list[Step], pair: bool) -> int:
    """The room that truncation leaves for template tokens: each processor's own count, added up."""
    return sum(part.text is None for step in steps for part in layout([step], pair, True))


def _text_part(text: int, is_processed: bool, pair: bool) -> Part:
    """Without a post-processor, the reference notes where a text is only in the first window of a pair."""
    first, later = text if is_processed or pair else None, text if is_processed else None
    return Part(text, text, overflow_type_id=text, sequence=first, overflow_sequence=later)


def _typed(group: list[Part], type_id: int) -> list[Part]:
    return [replace(part, type_id=type_id) for part in group]


def _wrap(step: Step, group: list[Part], first: bool) -> list[Part]:
    def special(role: str, type_id: int = 0) -> Part:
        token, id = step[role]
        return Part(type_id, None, id, token, special=True, overflow_type_id=type_id)

    group = [replace(part, special=False) for part in group]
    if step["type"] == "RobertaProcessing":
        group = [replace(part, overflow_type_id=0) for part in group]
    if first:
        return [special("cls"), *group, special("sep")]
    if step["type"] == "BertProcessing":
        return [*group, special("sep", 1)]
    return [special("sep"), *group, special("sep")]


def _fill_template(step: Step, groups: _Groups, add_special_tokens: bool) -> _Groups:
    template = step["single" if len(groups) == 1 else "pair"]
    needed = 1 + any(piece.get("Sequence", {}).get("id") == "B" for piece in template)
    if not needed <= len(groups) <= 2:
        raise UnsupportedError(
            f"a TemplateProcessing step is given {len(groups)} sequences, which the reference cannot process"
        )
    filled = []
    for piece in template:
        if sequence := piece.get("Sequence"):
            filled.append(_typed(groups[sequence["id"] == "B"], sequence["type_id"]))
        elif add_special_tokens:
            name, type_id = piece["SpecialToken"]["id"], piece["SpecialToken"]["type_id"]
            ids, tokens = step["special_tokens"][name]["ids"], step["special_tokens"][name]["tokens"]
            filled.append(
                [
                    Part(type_id, None, id, token, True, overflow_type_id=type_id)
                    for id, token in zip(ids, tokens, strict=True)
                ]
            )
    return filled
