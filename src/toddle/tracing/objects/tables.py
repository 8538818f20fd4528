"""Rows of pandas tables that the state chooses. The tables themselves are constants."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.indexing import read_part
from toddle.tracing.objects.plain import NotPlain, attempt, is_pandas, is_plain, plain, run
from toddle.tracing.objects.scalars import whole_lane
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import ABSENT, LOST, Entries, Symbol, is_number, is_tuple, number_of

ATTRIBUTES = frozenset("iloc loc iat at values shape size columns index empty dtype dtypes name T".split())
METHODS = frozenset("to_numpy tolist to_list to_dict mean std sum min max median astype copy get item abs".split())
"""These methods of a table are run for real. None of them changes the table."""
REDUCTIONS = frozenset(("mean", "std", "sum", "min", "max"))
_MOST_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Row:
    """A table's row that is kept from one step to the next, as its values by their labels."""

    entries: Entries

    def get(self, trace: Trace, label: Any, default: Any = None) -> Any:
        if type(label := trace.one(label)) is not str:
            raise Untraceable("it takes something other than one named column from a row that it has kept")
        return self.entries.get(label, default)


def row_entries(heap: Any, value: Any) -> Entries | None:
    """Return the values of a single row, or None for anything else. Only its numbers can be kept."""
    if type(value) is Row:
        return value.entries
    is_chosen = type(value) is Rows and value.table.ndim == 2 and type(value.rows) is Symbol
    if not (is_chosen or (is_pandas(value) and type(value).__name__ == "Series")):
        return None
    labels = value.table.columns if is_chosen else value.index
    if len(labels) > _MOST_COLUMNS or not labels.is_unique or not all(type(label) is str for label in labels):
        return None
    if is_chosen:
        numeric = value.table.select_dtypes(["number", "bool"])
        return Entries({label: value.columns(heap, label) if label in numeric else LOST for label in labels})
    return Entries({label: x if is_number(x) else LOST for label, x in zip(labels, value.to_numpy(), strict=True)})


@dataclass(frozen=True, eq=False)
class Rows:
    """`table.iloc[rows]`, where `rows` is a position or a slice that depends on the state."""

    table: Any
    rows: Any

    @property
    def is_whole_series(self) -> bool:
        """pandas skips missing values, which NumPy does not."""
        return self.table.ndim == 1 and not self.table.hasnans

    def as_array(self, trace: Trace, dtype: Any = None) -> Any:
        """Return the rows as an array, or as a number for one row of a series."""
        values = np.ascontiguousarray(attempt(trace, self.table.to_numpy, dtype))
        trace.budget.spend(values.size // 1000)
        return read_part(trace, trace.new(values), self.rows)

    def columns(self, trace: Trace, names: Any) -> Any:
        if self.table.ndim == 1:
            raise Untraceable("it takes a label from a part of a series that the state chose")
        trace.budget.spend(20)
        columns = run(trace, operator.getitem, self.table, names)
        if type(self.rows) is Symbol and (dtype := self.table.iloc[0].dtype) != np.dtype(object):
            columns = columns.astype(dtype)  # A row has one type for all its columns.
        return _rows(trace, columns, self.rows)


def _rows(trace: Trace, table: Any, rows: Any) -> Any:
    chosen = Rows(table, rows)
    return chosen.as_array(trace) if table.ndim == 1 and type(rows) is Symbol else chosen


def read_rows(trace: Trace, source: Any, key: Any) -> Any:
    """Return `source[key]`, where `source` is a series, or a table's `iloc`, `loc`, `iat` or `at`."""
    if type(source) is Row:
        return trace.present(source.get(trace, key, ABSENT), "a row had no such column")
    if type(source) is Rows:
        try:
            return source.columns(trace, plain(trace, key))
        except NotPlain:
            raise Untraceable("the state chooses a table's column") from None
    if is_plain(trace, key):
        return run(trace, operator.getitem, source, key)
    is_indexer = type(source).__name__.endswith("Indexer")
    table, (rows, *columns) = source.obj if is_indexer else source, key if is_tuple(key) else (key,)
    by_position = source.name in ("iloc", "iat") if is_indexer else type(rows) is slice
    if not is_plain(trace, tuple(columns)) or not (
        type(rows) is slice or (type(rows) is Symbol and (is_indexer or table.ndim == 1))
    ):
        raise Untraceable("it indexes a table with more than a row or a slice that depends on the state")
    if columns:
        table = attempt(
            trace, operator.getitem, table.iloc if by_position else table.loc, (slice(None), plain(trace, columns[0]))
        )
    if not by_position:
        rows = _positions(trace, table, rows)
    return _rows(trace, table, rows)


def _positions(trace: Trace, table: Any, labels: Any) -> Any:
    first = table.index[0] if len(table) else 0
    if table.index.dtype.kind != "i" or not np.array_equal(table.index, first + np.arange(len(table))):
        raise Untraceable("it looks up a row by a label, in a table whose labels do not count its rows")

    def place(label: Any, more: int = 0) -> Any:
        if label is None:
            return None
        trace.require(whole_lane(trace, label) >= int(first), "a label was not in its table")
        return number_of(whole_lane(trace, label) + (more - int(first)), int)

    # A slice of labels includes its end.
    return slice(place(labels.start), place(labels.stop, 1), labels.step) if type(labels) is slice else place(labels)
