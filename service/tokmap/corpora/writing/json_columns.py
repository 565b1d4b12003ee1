"""Finds the columns of a table that holds any number of JSON records without changing a value.

pyarrow's own reader guesses from the first records, and turns a string that looks like a date into one.
"""

import json
from collections import defaultdict
from typing import Any

from tokmap.corpora.blocks import Record
from tokmap.runtime.jobs.arrow import pa

# An object with more keys than this uses them as data, and a column for each would be nearly all nulls.
_MOST_KEYS = 500
# Readers of Parquet refuse a schema that is much deeper.
_DEEPEST = 20
_EXACT_IN_FLOAT = 2**53


class _Shape:
    """What the values at one place of all the records have been."""

    def __init__(self) -> None:
        self._kinds: set[type] = set()
        self._lowest = self._highest = 0
        # By key; a list's items are under the empty one.
        self._inner: defaultdict[str, _Shape] = defaultdict(_Shape)

    def add(self, value: Any) -> None:
        if value is None or len(self._inner) > _MOST_KEYS:
            return
        kind = type(value)
        self._kinds.add(kind)
        if kind is int:
            self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)
        elif kind is dict:
            for key, item in value.items():
                self._inner[key].add(item)
        elif kind is list:
            items = self._inner[""]
            for item in value:
                items.add(item)

    def arrow_type(self, depth: int = 0) -> pa.DataType | None:
        """None if no one type holds them all."""
        kinds = self._kinds
        if kinds in ({dict}, {list}):
            if not 0 < len(self._inner) <= _MOST_KEYS or depth == _DEEPEST:
                return None
            inner = {key: shape.arrow_type(depth + 1) for key, shape in self._inner.items()}
            if any(each is None for each in inner.values()):
                return None
            return pa.struct(inner) if kinds == {dict} else pa.list_(inner[""])
        if kinds == {int}:
            return pa.int64() if self._highest < 2**63 else pa.uint64() if self._lowest == 0 else None
        if kinds in ({float}, {int, float}):
            return pa.float64() if max(self._highest, -self._lowest) <= _EXACT_IN_FLOAT else None
        return (
            pa.string() if kinds == {str} else pa.bool_() if kinds == {bool} else None if kinds else pa.null()
        )


class Columns:
    """Show it all the records before asking for a table of any."""

    def __init__(self) -> None:
        self._shapes: defaultdict[str, _Shape] = defaultdict(_Shape)

    def add(self, records: list[Record]) -> None:
        for record in records:
            for name, value in record.items():
                self._shapes[name].add(value)

    def table(self, records: list[Record]) -> pa.Table:
        """A column whose values have no one type gets Parquet's type for JSON."""
        columns = {}
        for name, shape in self._shapes.items():
            values, kind = [record.get(name) for record in records], shape.arrow_type()
            if kind is None:
                values = [None if each is None else json.dumps(each, ensure_ascii=False) for each in values]
            columns[name] = pa.array(values, pa.json_() if kind is None else kind)
        return pa.table(columns)
