"""What the families have in common: their interface, and reading a model's configs."""

from collections.abc import Mapping
from typing import Any, ClassVar

from tokmap.chat.renderer import ChatModel
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import Ids

# Tokens as pairs of an id and how often it is repeated.
Runs = list[tuple[int, int]]

_MOST_ASPECT = 200


class Family:
    """A picture is one `marker` in a format's output, which gives way to the picture's span of tokens."""

    marker: int
    # The id that the picture's embeddings replace.
    filler: int
    # Whether a span comes with a mask of its fillers. Without one, it has nothing else.
    has_mask: ClassVar[bool] = False
    # The settings of the model's processor that an operator may replace.
    overridable: ClassVar[tuple[str, ...]] = ()
    needs_processor: ClassVar[bool] = True
    # Whether a picture is always counted as its EXIF data turn it.
    is_turned_surely: ClassVar[bool] = True

    def __init__(self, model: ChatModel, overrides: Mapping[str, Any]) -> None:
        self._model = model
        own = model.info.processor.get("image_processor") if self.needs_processor else {}
        if not isinstance(own, dict) or (self.needs_processor and not own):
            raise UnsupportedError(
                "Pictures need the model's preprocessor_config.json or processor_config.json; "
                "compile the tokenizer from a folder that has it"
            )
        if unknown := [name for name in overrides if name not in self.overridable]:
            known = f"only {', '.join(self.overridable)}" if self.overridable else "none"
            raise UnsupportedError(
                f"Pictures are not supported with the processor's {unknown[0]} replaced; "
                f"for this model, tokmap follows {known}"
            )
        self._overrides = overrides
        self._settings: Mapping[str, Any] = own | dict(overrides)
        self._vision_config = model.info.vision.get("vision_config")
        self._configure()

    def _configure(self) -> None:
        raise NotImplementedError

    def span(self, width: int, height: int, param: str) -> Runs:
        raise NotImplementedError

    def turned_span(self, width: int, height: int, param: str) -> Runs:
        """For a picture whose EXIF data turn it on its side. The size is as it is shown."""
        span = self.span(width, height, param)
        if not self.is_turned_surely and span != self.span(height, width, param):
            raise UnsupportedError(f"{param} is turned by its EXIF data; for this model, turn its pixels")
        return span

    def joined(self, ids: Ids, places: list[int]) -> tuple[Ids, list[int]]:
        """The prompt once its pictures are in it, and where some of its indices then are."""
        return ids, places

    def _id(self, token: str) -> int:
        found = self._model.token_to_id(token)
        if found is None:
            raise UnsupportedError(f"Pictures need the token {token!r}, which this tokenizer lacks")
        return found

    def _role(self, role: str, usual: str) -> int:
        return self._id(self._model.info.roles.get(role, usual))

    def _refuse(self, setting: str, value: bool) -> None:
        if self._settings.get(setting) is value:
            raise UnsupportedError(f"Pictures are not supported with {setting} set to {str(value).lower()}")

    def _merged_patch(self) -> int:
        """The side of the square of pixels that becomes one token, in Qwen's processor and its heirs."""
        self._refuse("do_resize", False)
        return positive(self._settings, "patch_size", 14) * positive(self._settings, "merge_size", 2)


def positive(settings: object, name: str, default: int | None = None) -> int:
    value = settings.get(name) if isinstance(settings, dict) else None
    value = default if value is None else value
    if type(value) is not int or not 0 < value < 2**40:
        raise UnsupportedError(f"Pictures need a positive integer for {name} in the model's config")
    return value


def check_aspect(width: int, height: int, param: str) -> None:
    if max(width, height) > _MOST_ASPECT * min(width, height):
        raise InputError(f"{param} has one side over {_MOST_ASPECT} times the other", param)


def cells_over(length: int, cell: int) -> int:
    """How many cells cover a length."""
    return -(-length // cell)
