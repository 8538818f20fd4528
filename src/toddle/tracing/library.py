"""Builtins and library functions written out in Python, for the interpreter to run where the state is involved."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_NOTHING: Any = object()


def _extreme(arguments: Any, key: Any, default: Any, largest: bool) -> Any:
    items = list(arguments[0]) if len(arguments) == 1 else arguments
    if not items:
        assert default is not _NOTHING, "it took the least or the largest of nothing"
        return default
    best = items[0]
    best_rank = best if key is None else key(best)
    for place, item in enumerate(items):
        if place:
            rank = item if key is None else key(item)
            if rank > best_rank if largest else rank < best_rank:
                best, best_rank = item, rank
    return best


def largest(*arguments: Any, key: Any = None, default: Any = _NOTHING) -> Any:
    return _extreme(arguments, key, default, True)


def smallest(*arguments: Any, key: Any = None, default: Any = _NOTHING) -> Any:
    return _extreme(arguments, key, default, False)


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def any_of(items: Any) -> bool:
    found = False
    for item in items:
        found |= bool(item)
    return found


def all_of(items: Any) -> bool:
    return not any_of([not item for item in items])


def in_order(items: Any, key: Any = None, reverse: bool = False) -> list[Any]:
    """By insertion, which is stable, as `sorted` is."""
    ranks: list[Any] = []
    ordered: list[Any] = []
    for item in items:
        rank = item if key is None else key(item)
        place = total([not (other < rank if reverse else rank < other) for other in ranks])
        ranks.insert(place, rank)
        ordered.insert(place, item)
    return ordered


def mapped(function: Callable[..., Any], *sequences: Any) -> list[Any]:
    return [function(*items) for items in zip(*sequences, strict=False)]


def filtered(function: Any, items: Any) -> list[Any]:
    return [item for item in items if (item if function is None else function(item))]


def quotient_and_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


def item_of(container: Any, key: Any) -> Any:
    return container[key]


def append_to(items: Any, item: Any) -> None:
    items.append(item)


def add_each(add: Callable[[Any, Any], None], target: Any, items: Any) -> None:
    for item in items:
        add(target, item)


def contains(items: Any, wanted: Any) -> bool:
    return any_of([item == wanted for item in items])


def equal_items(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all_of([x == y for x, y in zip(a, b, strict=False)])


def precedes(a: Any, b: Any, or_equal: bool) -> bool:
    for x, y in zip(a, b, strict=False):
        if x != y:
            return bool(x < y)
    return len(a) < len(b) or (or_equal and len(a) == len(b))


class Sequences:
    """Methods of lists, deques, sets and tuples."""

    def index(self: Any, wanted: Any) -> int:
        return next(place for place, item in enumerate(self) if item == wanted)

    def count(self: Any, wanted: Any) -> int:
        return total([bool(item == wanted) for item in self])

    def extend(self: Any, items: Any) -> None:
        for item in list(items):
            self.append(item)

    def remove(self: Any, wanted: Any) -> None:
        del self[Sequences.index(self, wanted)]

    def sort(self: Any, key: Any = None, reverse: bool = False) -> None:
        self[:] = in_order(self, key, reverse)

    def reverse(self: Any) -> None:
        self[:] = [self[len(self) - 1 - place] for place, _ in enumerate(self)]

    def popleft(self: Any) -> Any:
        item = self[0]
        del self[0]
        return item

    def appendleft(self: Any, item: Any) -> None:
        if len(self) == self.maxlen:
            self.pop()
        self.insert(0, item)

    def append(self: Any, item: Any) -> None:
        """Of a deque that has a `maxlen`."""
        if len(self) == self.maxlen:
            del self[0]
        list.append(self, item)

    def add(self: Any, item: Any) -> None:
        if item not in self:
            list.append(self, item)

    def discard(self: Any, item: Any) -> None:
        if item in self:
            self.remove(item)

    def update(self: Any, items: Any) -> None:
        for item in list(items):
            self.add(item)


class Mappings:
    def get(self: Any, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default

    def setdefault(self: Any, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self: Any, key: Any, default: Any = _NOTHING) -> Any:
        if key not in self and default is not _NOTHING:
            return default
        item = self[key]
        del self[key]
        return item


def take(array: Any, index: Any) -> Any:
    index = np.asarray(index)
    if index.dtype != bool:
        return np.array([array[i] for i in index.ravel()], array.dtype).reshape(index.shape + array.shape[1:])
    rows = array.reshape((-1, *array.shape[index.ndim :]))
    return np.array([row for row, wanted in zip(rows, index.ravel(), strict=True) if wanted], array.dtype).reshape(
        (-1, *rows.shape[1:])
    )


def put(array: Any, index: Any, values: Any) -> None:
    index, values = np.array(index), np.array(values)
    if index.dtype != bool:
        for i, value in zip(index, np.broadcast_to(values, index.shape + array.shape[1:]), strict=True):
            array[i] = value
    elif np.size(values) == 1:
        array[...] = np.where(index.reshape(index.shape + (1,) * (array.ndim - index.ndim)), values, array)
    else:
        assert index.shape == array.shape, "it assigned several rows through a mask"
        places = np.minimum(np.cumsum(index) - index.ravel(), len(values) - 1)
        if len(values):
            array[...] = np.where(index, values[places].reshape(array.shape), array)


def nonzero(array: Any) -> tuple[Any, ...]:
    return tuple([places[np.asarray(array) != 0] for places in np.indices(np.shape(array))])


def variance(a: Any, axis: int | None = None, ddof: int = 0) -> Any:
    a = np.asarray(a)
    offsets = a - (np.mean(a) if axis is None else np.expand_dims(np.mean(a, axis), axis))
    return np.sum(offsets * offsets, axis) / ((a.size if axis is None else a.shape[axis]) - ddof)


def is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return ((np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b)) | np.equal(a, b)


def search_sorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = np.asarray(a), np.asarray(v)[..., None]
    return np.sum(~(v <= a if side == "left" else v < a), -1)


def interpolate(x: Any, xp: Any, fp: Any) -> Any:
    xp, fp = np.asarray(xp, float), np.asarray(fp, float)
    i = np.clip(search_sorted(xp, x, "right") - 1, 0, len(xp) - 2)
    inside = (fp[i + 1] - fp[i]) / (xp[i + 1] - xp[i]) * (x - xp[i]) + fp[i]
    return np.where(np.less_equal(x, xp[0]), fp[0], np.where(np.greater_equal(x, xp[-1]), fp[-1], inside))[()]


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    assert bins[0] <= bins[-1], "np.digitize was given bins that fall"
    return search_sorted(bins, x, "left" if right else "right")


def nan_to_number(x: Any, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return x.copy()[()]
    top = float(np.finfo(x.dtype).max)
    x = np.where(x == np.inf, top if posinf is None else posinf, np.where(x != x, nan, x))
    return np.where(x == -np.inf, -top if neginf is None else neginf, x)[()]


def filled(array: Any, value: Any) -> Any:
    array[...] = value
    return array


def sorted_vector(a: Any) -> Any:
    a = np.asarray(a)
    assert a.ndim == 1, "it sorted an array of several dimensions"
    return np.array(in_order(a), a.dtype)


def sorting_order(a: Any, kind: str | None = None) -> Any:
    a = np.asarray(a)
    assert a.ndim == 1, "it sorted an array of several dimensions"
    order = np.array(in_order(range(len(a)), a.__getitem__), int)
    if kind not in ("stable", "mergesort"):
        # NumPy's order of equal numbers depends on the processor.
        assert np.all(a[order][1:] != a[order][:-1]), 'np.argsort met equal numbers, without `kind="stable"`'
    return order


def write_result(function: Any, out: Any, where: Any, *arguments: Any, **keywords: Any) -> Any:
    """`function(..., out=out, where=where)`."""
    result = function(*arguments, **keywords)
    out[...] = result if where is None else np.where(where, result, out)
    return out


def _math_is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return a == b or (math.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


WRITTEN_OUT: dict[Any, Callable[..., Any]] = {
    max: largest, min: smallest, sum: total, any: any_of, all: all_of, sorted: in_order, map: mapped, filter: filtered,
    divmod: quotient_and_remainder,
    pow: lambda a, b: a**b,
    math.isclose: _math_is_close,
    math.dist: lambda p, q: math.hypot(*[a - b for a, b in zip(p, q, strict=True)]),
    np.var: variance, np.isclose: is_close, np.searchsorted: search_sorted, np.interp: interpolate,
    np.digitize: digitize, np.nan_to_num: nan_to_number, np.nonzero: nonzero, np.sort: sorted_vector,
    np.argsort: sorting_order,
    np.argwhere: lambda a: np.indices(np.shape(a)).reshape(np.ndim(a), -1).T[np.ravel(a) != 0],
    np.flatnonzero: lambda a: nonzero(np.ravel(a))[0],
    np.count_nonzero: lambda a: np.sum(np.not_equal(a, 0)),
    np.std: lambda a, axis=None, ddof=0: np.sqrt(variance(a, axis, ddof)),
    np.ptp: lambda a: np.max(a) - np.min(a),
    np.around: lambda a, decimals=0: np.round(a, decimals),
    np.allclose: lambda *pair, **bounds: bool(np.all(is_close(*pair, **bounds))),
    np.array_equal: lambda a, b: np.shape(a) == np.shape(b) and bool(np.all(np.equal(a, b))),
    np.full: lambda shape, fill_value, dtype=None: filled(
        np.zeros(shape, np.asarray(fill_value).dtype if dtype is None else dtype), fill_value
    ),
    np.full_like: lambda a, fill_value, dtype=None: filled(np.zeros_like(a, dtype), fill_value),
    np.copyto: lambda dst, src: (filled(dst, src), None)[1],
    np.unravel_index: lambda indices, shape: tuple(
        [np.int64(indices) // math.prod(shape[axis + 1 :]) % shape[axis] for axis in range(len(shape))]
    ),
}  # fmt: skip
