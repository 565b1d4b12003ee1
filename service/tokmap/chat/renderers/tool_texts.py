"""A cache of the text written for recent lists of tools. An agent sends the same list with each request."""

import marshal
from collections.abc import Callable

from tokmap._kernels import passage_tenant

_MAX_SIZE = 2**20


class ToolTexts:
    def __init__(self) -> None:
        self._texts: dict[bytes, str] = {}
        self._size = 0

    def get(self, sent: object, describe: Callable[[], str | None]) -> str | None:
        """`sent` is all of the request that `describe` reads."""
        if (tenant := passage_tenant.get()) is None:
            return describe()
        try:
            # Unlike JSON, this tells every two values apart. Version 2 does not depend on what is shared.
            key = marshal.dumps((tenant, sent), 2)  # type: ignore[arg-type]
        except ValueError:
            return describe()
        if (text := self._texts.get(key)) is not None:
            return text
        text = describe()
        if text is not None and (size := len(key) + len(text)) <= _MAX_SIZE:
            if self._size + size > _MAX_SIZE:
                self._texts, self._size = {}, 0
            self._texts[key] = text
            self._size += size
        return text
