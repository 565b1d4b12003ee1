"""A request's list of tools that an earlier request had too, with what has been worked out from it."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from tokmap._kernels import passage_tenant
from tokmap.engines.requests.sizes import count_tools

T = TypeVar("T")


class KeptTools(list[Any]):
    """Many requests share it, so neither it nor what is derived from it may be changed."""

    def __init__(self, tools: list[Any]) -> None:
        super().__init__(tools)
        self.derived: dict[Hashable, Any] = {}


# For the lists of tools that a process keeps, and for each of their bytes and values.
_KEPT_MEMORY, _BYTE_MEMORY, _VALUE_MEMORY = 2 << 20, 6, 150


class _Kept(NamedTuple):
    spelled: bytes
    tools: KeptTools
    memory: int


# By tenant, type and hash; the least recently used first.
_kept: dict[tuple[bytes, Any, int], _Kept] = {}


def read(spelled: bytes, kind: Any, before_parsing: Callable[[int], None]) -> list[Any]:
    """The tools in this JSON, as a `kind`. Each tenant of the cache of passages has its own."""
    tenant = passage_tenant.get()
    key = tenant or b"", kind, xxh3_64_intdigest(spelled)
    if (kept := _kept.pop(key, None)) and kept.spelled == spelled:
        _kept[key] = kept
        return kept.tools
    before_parsing(len(spelled))
    parsed: list[Any] = msgspec.json.decode(spelled, type=kind)
    if tenant is None:
        return parsed
    tools = KeptTools(parsed)
    memory = len(spelled) * _BYTE_MEMORY + derived(tools, count_tools) * _VALUE_MEMORY
    if memory <= _KEPT_MEMORY:
        _kept[key] = _Kept(spelled, tools, memory + 1024)
        excess = sum(each.memory for each in _kept.values()) - _KEPT_MEMORY
        while excess > 0:
            excess -= _kept.pop(next(iter(_kept))).memory
    return tools


def derived(tools: Any, make: Callable[[Any], T]) -> T:
    """`make(tools)`, which must depend on nothing else. It is called once for a list that is kept."""
    if type(tools) is not KeptTools:
        return make(tools)
    if make not in tools.derived:
        tools.derived[make] = make(tools)
    result: T = tools.derived[make]
    return result
