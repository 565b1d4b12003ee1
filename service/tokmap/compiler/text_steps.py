"""Divides the work on a text between the steps before the model and the model's own tables."""

from dataclasses import dataclass

from tokmap.spec import Step


@dataclass(frozen=True)
class TextSteps:
    """The steps before the model, and what the model does in place of the last one."""

    normalizers: list[Step]
    pre_tokenizers: list[Step]
    # The model takes raw bytes, not ByteLevel's characters, and so do the splits after the last ByteLevel.
    takes_bytes: bool = False
    # The model takes spaces for this marker, and perhaps adds one to each word that starts with neither.
    marker: str = ""
    marks_every_word: bool = False
    # The model is a Unigram whose words may be cut into parts, as ext/encode/parts.pxd describes.
    takes_parts: bool = False
