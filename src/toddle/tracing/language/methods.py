"""The methods of lists, dicts, arrays, strings and tables."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from toddle.lanes import clip
from toddle.lanes.operations import INT64
from toddle.lanes.values import select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library
from toddle.tracing.objects import tables
from toddle.tracing.objects.arrays import cells_of, elements, merged_arrays
from toddle.tracing.objects.containers import entries_of, updated, write_item
from toddle.tracing.objects.copies import shallow_copy
from toddle.tracing.objects.iteration import dict_view
from toddle.tracing.objects.lists import extend, insert_item, new_list, remove_item
from toddle.tracing.objects.numbers import as_kind
from toddle.tracing.objects.numpy_calls import REDUCTIONS, make_array, setting
from toddle.tracing.objects.plain import NotPlain, attempt, is_constant, is_pandas, is_plain, run
from toddle.tracing.objects.scalars import whole_lane
from toddle.tracing.paths.cells import FEW
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, SETS
from toddle.tracing.paths.templates import Columns
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    TEXT,
    Choice,
    Cropped,
    Entries,
    Items,
    Symbol,
    is_tuple,
    lane_of,
    may_be_cropped,
    number_of,
    type_name,
)

AS_FUNCTIONS = frozenset(
    "sum prod mean std var max min any all argmax argmin cumsum cumprod clip round dot ravel squeeze repeat take "
    "nonzero argsort".split()
)
"""Methods of arrays that take what NumPy's function of that name takes."""
_OF_CONSTANT_SETS = frozenset(("union", "intersection", "difference", "issubset", "issuperset", "isdisjoint"))


def call_method(trace: Trace, owner: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    kind = type(owner)
    if name == "__getitem__":
        return trace.call(library.item_of, owner, *arguments)
    if kind in (np.ndarray, Symbol, Choice, Cropped):
        return _of_array(trace, owner, name, *arguments, **keywords)
    if kind in MAPPINGS + SEQUENCES and name == "copy":
        return shallow_copy(trace, owner)
    if kind in SETS and name in _OF_CONSTANT_SETS and is_plain(trace, (owner, *arguments)):
        return run(trace, getattr(kind, name), owner, *arguments)
    if kind in MAPPINGS:
        return _of_mapping(trace, owner, name, *arguments, **keywords)
    if kind in SEQUENCES or is_tuple(owner):
        return _of_sequence(trace, owner, name, *arguments, **keywords)
    if kind is tables.Row:
        return owner.get(trace, *arguments)
    if kind is tables.Rows:
        return _of_rows(trace, owner, name, *arguments, **keywords)
    if kind is np.ufunc and name == "reduce" and owner in REDUCTIONS.values():
        function = next(function for function, ufunc in REDUCTIONS.items() if ufunc is owner)
        return trace.call(function, *arguments, **({"axis": 0} if len(arguments) == 1 else {}) | keywords)
    if owner is TEXT:
        return _text(name)
    if (is_constant(owner) and name not in ("tofile", "dump")) or (is_pandas(owner) and name in tables.METHODS):
        try:
            return run(trace, lambda own, *x, **y: getattr(own, name)(*x, **y), owner, *arguments, **keywords)
        except NotPlain:
            if kind is str:
                return _text(name)
            if isinstance(owner, np.generic):
                return _of_array(trace, owner, name, *arguments, **keywords)
    raise Untraceable(f"it calls {name} of {type_name(owner)}")


def _text(name: str) -> Any:
    if name not in ("format", "join", "upper", "lower", "strip"):
        raise Untraceable(f"it calls {name} with text that changes during an episode")
    return TEXT


def _of_sequence(trace: Trace, owner: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    if name == "append" and not (type(owner) is deque and owner.maxlen is not None):
        return insert_item(trace, owner, None, *arguments)
    if name == "extend" and type(owner) in (list, deque):
        return extend(trace, owner, *arguments)
    if name == "insert":
        if type(owner) is deque and owner.maxlen is not None:
            trace.require(lane_of(trace.read(owner).length) < owner.maxlen, "it inserted into a full deque")
        place, length = whole_lane(trace, trace.one(arguments[0])), lane_of(trace.read(owner).length, INT64)
        return insert_item(trace, owner, clip(select(place < 0, place + length, place), 0, length), arguments[1])
    if name == "pop" and type(owner) is not set:
        return remove_item(trace, owner, *map(trace.one, arguments))
    if name == "clear":
        return trace.write(owner, CONTENTS, Items((), 0))
    if name == "_replace":
        return attempt(trace, owner._replace, **keywords)
    if type(owner) is set and name == "remove":
        place = trace.call(library.Sequences.index, new_list(trace, trace.read(owner)), *arguments)
        remove_item(trace, owner, trace.one(place))
        return None
    return _written_out(trace, library.Sequences, owner, name)(*arguments, **keywords)


def _of_mapping(trace: Trace, owner: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    if name == "update":
        new = entries_of(trace, trace.call(dict, *arguments, **keywords))
        return trace.write(owner, CONTENTS, updated(trace.read(owner), new))
    if name == "clear":
        return trace.write(owner, CONTENTS, Entries())
    if name in ("keys", "values", "items"):
        return dict_view(trace, owner, name)
    return _written_out(trace, library.Mappings, owner, name)(*arguments, **keywords)


def _written_out(trace: Trace, methods: type, owner: Any, name: str) -> Callable[..., Any]:
    if name not in vars(methods):
        raise Untraceable(f"it calls {name} of {type_name(owner)}")
    return lambda *arguments, **keywords: trace.call(vars(methods)[name], owner, *arguments, **keywords)


def _of_array(trace: Trace, owner: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    if name == "copy":
        return (
            owner
            if type(owner) is Symbol
            else make_array(trace, owner, order=(*arguments, keywords.get("order", "C"))[0])
        )
    if name in AS_FUNCTIONS:
        return trace.call(getattr(np, name), owner, *arguments, **keywords)
    if name in ("reshape", "transpose"):
        return trace.call(
            getattr(np, name), owner, arguments[0] if len(arguments) == 1 else arguments or None, **keywords
        )
    if name == "flatten":
        return trace.call(np.array, trace.call(np.ravel, merged_arrays(trace, owner), *arguments))
    if name == "astype":
        dtype, copy = setting(trace, arguments[0] if arguments else keywords["dtype"]), keywords.get("copy", True)
        return (
            trace.call(np.dtype(dtype).type, owner)
            if type(owner) is Symbol
            else make_array(trace, owner, dtype, copy=copy)
        )
    if name == "fill":
        return write_item(trace, owner, ..., *arguments)
    if name in ("item", "tolist") and not arguments:
        if name == "tolist" and (items := _long_list_of(trace, owner)):
            return new_list(trace, items)
        array = make_array(trace, trace.one(owner) if may_be_cropped(owner) else owner)
        trace.require(name == "tolist" or array.size == 1, "it took the item of a whole array")
        lanes = elements(trace, array)
        return _as_python(trace, lanes.item() if name == "item" or not array.ndim else lanes.tolist())
    raise Untraceable(f"it calls {name} of an array or a number")


def _long_list_of(trace: Trace, array: Any) -> Columns | None:
    """Return the items of a vector that is in memory or whose length varies, and None of any other value."""
    whole = array.whole if type(array) is Cropped else array
    if type(whole) is not np.ndarray or whole.ndim != 1 or not whole.size or whole.dtype.char not in "?bhilqBHIfd":
        return None
    cells = cells_of(trace, whole)
    if whole is array and not (cells.size > FEW and cells.in_memory):
        return None
    length, source = array.lengths[0] if type(array) is Cropped else lane_of(cells.size), cells.for_loops(cells.size)
    empty = Columns(trace.rooms.of(cells.size, None), number_of(length, int))
    return empty.with_items(length, lambda i: [(i, _as_python(trace, source.at(i)))])


def _as_python(trace: Trace, lanes: Any) -> Any:
    if type(lanes) is list:
        return new_list(trace, [_as_python(trace, part) for part in lanes])
    return as_kind({"f": float, "b": bool}.get(lanes.type.kind, int), trace, number_of(lanes))


def _of_rows(trace: Trace, rows: tables.Rows, name: str, *arguments: Any, **keywords: Any) -> Any:
    if name == "to_numpy":
        return rows.as_array(trace, *(setting(trace, dtype) for dtype in (*arguments, *keywords.values())))
    if name in ("copy", "astype"):
        return tables.Rows(call_method(trace, rows.table, name, *arguments, **keywords), rows.rows)
    if name == "tolist":
        return call_method(trace, rows.as_array(trace), name)
    if name == "get" and rows.table.ndim == 2 and type(rows.rows) is Symbol:
        return rows.columns(trace, arguments[0]) if arguments[0] in rows.table.columns else (*arguments, None)[1]
    if name in tables.REDUCTIONS and rows.is_whole_series and not (arguments or keywords):
        return trace.call(library.deviation_of_series if name == "std" else getattr(np, name), rows.as_array(trace))
    raise Untraceable(f"it uses {name} of a table's rows whose place varies")
