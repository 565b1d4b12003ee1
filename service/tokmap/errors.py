"""Every failure that tokmap reports on purpose."""


class TokmapError(Exception):
    """The base of all of tokmap's errors."""


class SourceError(TokmapError):
    """A tokenizer source is missing, unreadable or malformed."""


class UnsupportedError(TokmapError):
    """A feature whose results tokmap cannot reproduce exactly."""


class FileError(TokmapError):
    """A compiled file cannot be read or written, or is truncated, damaged, foreign or too new."""


class InputError(TokmapError, ValueError):
    """A text, an id or an option is not acceptable. `param` names the argument at fault."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param
