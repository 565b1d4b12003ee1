"""A request's list of tools that an earlier request had too, with what has been worked out from it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class KeptTools(list[Any]):
    """Many requests share it, so neither it nor what is derived from it may be changed."""

    def __init__(self, tools: list[Any]) -> None:
        super().__init__(tools)
        self.derived: dict[Hashable, Any] = {}


def derived(tools: Any, make: Callable[[Any], T]) -> T:
    """`make(tools)`, which must depend on nothing else. It is called once for a list that is kept."""
    if type(tools) is not KeptTools:
        return make(tools)
    if make not in tools.derived:
        tools.derived[make] = make(tools)
    result: T = tools.derived[make]
    return result
