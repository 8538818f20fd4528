"""Builtins and library functions written out in Python, for the interpreter to run where the state is involved."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from toddle.tracing.known.generators import is_known
from toddle.tracing.known.sums import add_compensated, compensated_total
from toddle.tracing.known.texts import texts_of

_NOTHING: Any = object()
FEW_CHOICES = 3
"""A mask with up to this many elements takes a branch for each number of them that may be true."""
_FEW_TO_SORT = 16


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
    if isinstance(start, bool):  # Python then compensates nothing.
        for item in items:
            start = start + item
        return start
    running = start, 0.0, 0.0
    for item in items:
        running = add_compensated(running, item)  # type: ignore[call-arg]
    return compensated_total(running)  # type: ignore[call-arg, arg-type]


def any_of(items: Any) -> bool:
    found = False
    for item in items:
        found |= bool(item)
    return found


def all_of(items: Any) -> bool:
    return not any_of([not item for item in items])


def members_in(members: list[Any], other: Any) -> list[Any]:
    return [member for member in members if member in other]


def all_in(members: list[Any], other: Any) -> bool:
    return all_of([member in other for member in members])


def _by_insertion(items: Any, key: Any, precedes: Callable[[Any, Any], Any]) -> list[Any]:
    """Sort by insertion, which is stable, as `sorted` is."""
    ranks: list[Any] = []
    ordered: list[Any] = []
    for item in items:
        rank, place = item if key is None else key(item), 0
        for other in ranks:
            place += not precedes(rank, other)
        ranks.insert(place, rank)
        ordered.insert(place, item)
    return ordered


def in_order(items: Any, key: Any = None, reverse: bool = False) -> list[Any]:
    def rank_of(item: Any) -> Any:
        rank = item if key is None else key(item)
        assert rank == rank, "it sorted NaN, which has no place in Python's order"
        return rank

    return _by_insertion(items, rank_of, operator.gt if reverse else operator.lt)


def _sorts_before(a: Any, b: Any) -> Any:
    """Compare in NumPy's order, in which NaN comes last."""
    return (a < b) | ((b != b) & (a == a))


def mapped(function: Callable[..., Any], *sequences: Any) -> list[Any]:
    return [function(*items) for items in zip(*sequences, strict=False)]


def filtered(function: Any, items: Any) -> list[Any]:
    return [item for item in items if (item if function is None else function(item))]


def quotient_and_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


def item_of(container: Any, key: Any) -> Any:
    return container[key]


def listed(items: Any) -> list[Any]:
    return [item for item in items]  # noqa: C416 (`list` itself comes here)


def append_to(items: Any, item: Any) -> None:
    items.append(item)


def add_each(add: Callable[[Any, Any], None], target: Any, items: Any) -> None:
    for item in items:
        add(target, item)


def contains(items: Any, wanted: Any) -> bool:
    found = False
    for item in items:
        found |= bool(item == wanted)
    return found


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
        """Append to a deque that has a `maxlen`."""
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
    if array.dtype.kind == "U":
        return texts_of(array)[index]
    if index.dtype != bool:
        return np.array([array[i] for i in index.ravel()], array.dtype).reshape(index.shape + array.shape[1:])
    rows = array.reshape((-1, *array.shape[index.ndim :]))
    return np.array([row for row, wanted in zip(rows, index.ravel(), strict=True) if wanted], array.dtype).reshape(
        (-1, *rows.shape[1:])
    )


def is_in(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    element, others = np.asarray(element), np.asarray(test_elements)
    found = np.not_equal(element, element) & False
    for other in others if others.ndim == 1 else others.ravel():
        found = found | (element == other)
    return ~found if invert else found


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


def as_index(index: Any) -> Any:
    """The interpreter has its own versions of this function and of the next two."""
    return np.asarray(index)


def rows_at(array: Any, axes: int, places: Any) -> Any:
    """Index the array, with so many of its first axes taken as one."""
    return array[np.unravel_index(places, array.shape[:axes])]


def put_rows(array: Any, axes: int, places: Any, values: Any) -> None:
    array[np.unravel_index(places, array.shape[:axes])] = values


def _flat_places(shape: Any, indices: Any) -> tuple[int, Any]:
    """Return how many axes the arrays, masks and numbers index, and the places that they give in those."""
    axes, places = 0, None
    for given in indices:
        index = as_index(given)
        if index.dtype == bool:
            assert index.ndim and index.shape == shape[axes : axes + index.ndim], "a mask had the wrong shape"
            axes, size, index = axes + index.ndim, index.size, np.flatnonzero(index)
        else:
            assert axes < len(shape), "an array had too few dimensions"
            assert index.dtype.kind != "f" or not index.size, "a float was used as an index"
            axes, size, index = axes + 1, shape[axes], index.astype(int)
            assert np.all((index >= -size) & (index < size)), "an index was out of range"
            index = np.where(index < 0, index + size, index)
        places = index if places is None else places * size + index
    return axes, places


def take_at(array: Any, indices: Any) -> Any:
    axes, places = _flat_places(array.shape, indices)
    return rows_at(array, axes, places)


def put_at(array: Any, indices: Any, values: Any) -> None:
    axes, places = _flat_places(array.shape, indices)
    put_rows(array, axes, places, values)


def flat_nonzero(array: Any) -> Any:
    return take(np.arange(np.size(array)), np.ravel(array) != 0)


def nonzero(array: Any) -> tuple[Any, ...]:
    array = np.asarray(array)
    if array.ndim == 1:
        return (np.flatnonzero(array),)
    assert array.ndim, "it looked for the places in a single number"
    shape, flat = array.shape, np.flatnonzero(array)
    return tuple([flat // math.prod(shape[axis + 1 :]) % shape[axis] for axis in range(len(shape))])


def _averaging_type(a: Any, dtype: Any) -> Any:
    return dtype if dtype is not None else a.dtype if a.dtype.kind == "f" else float


def mean(a: Any, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    totals = np.sum(a, axis, dtype=_averaging_type(a, dtype), keepdims=keepdims)
    return (totals / (a.size // max(np.size(totals), 1))).astype(totals.dtype)


def variance(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    offsets = a - mean(a, axis, keepdims=True)
    totals = np.sum(offsets * offsets, axis, keepdims=keepdims)
    return totals / max(a.size // max(np.size(totals), 1) - ddof, 0)


def deviation_of_series(values: Any, *, ddof: int = 1) -> Any:
    """pandas adds in float64, whatever the type."""
    offsets = mean(values, dtype=float) - values
    return np.sqrt((np.sum(offsets * offsets) / max(len(values) - ddof, 0)).astype(_averaging_type(values, None)))


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    a, weights = np.asarray(a), np.asarray(weights)
    assert a.shape == weights.shape, "np.average was given weights of another shape than the array's"
    dtype = np.result_type(a.dtype, weights.dtype, _averaging_type(a, None))
    scale = np.sum(weights, axis, dtype=dtype)
    assert np.all(scale != 0), "np.average was given weights that add up to zero"
    return np.sum(np.multiply(a, weights, dtype=dtype), axis) / scale


def norm(x: Any, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Any:
    x = np.asarray(x)
    x = np.asarray(x, _averaging_type(x, None))
    if axis is None and (ord is None or (ord, x.ndim) in ((2, 1), ("fro", 2))):
        flat = np.ravel(x, "K")
        length = np.sqrt(np.dot(flat, flat))
        return np.reshape(length, (1,) * x.ndim) if keepdims else length
    of_vectors = isinstance(axis, int) or (axis is None and x.ndim == 1)
    assert of_vectors and ord in (None, 1, 2, math.inf), "only the 1, 2 and infinity norms of vectors are compiled"
    if ord == math.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims)
    return np.sum(np.abs(x), axis, keepdims=keepdims) if ord == 1 else np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def round_to(a: Any, decimals: int = 0) -> Any:
    a = np.asarray(a)
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()[()]
    if not decimals:
        return np.rint(a)
    assert a.dtype.kind != "b", "it rounded truths to digits"
    scale = 10.0 ** abs(decimals)
    return (np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale).astype(a.dtype)


def is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = [x if np.isscalar(x) else np.asarray(x) for x in (a, b)]
    b = b * 1.0
    return np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)


def search_sorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = np.asarray(a), np.asarray(v)[..., None]
    assert not np.any(_sorts_before(a[1:], a[:-1])), "it searched numbers that were not in rising order"
    return np.sum(_sorts_before(a, v) if side == "left" else ~_sorts_before(v, a), -1)


def interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    assert xp.shape == fp.shape, "np.interp was given points and values of different lengths"
    i = np.maximum(search_sorted(xp, x, "right") - 1, 0)
    following = np.minimum(i + 1, len(xp) - 1)
    slope = (fp[following] - fp[i]) / (xp[following] - xp[i])
    y = slope * (x - xp[i]) + fp[i]
    # Where an infinity makes NaN, NumPy tries from the other end.
    y = np.where(y == y, y, slope * (x - xp[following]) + fp[following])
    y = np.where((x == xp[i]) | ((y != y) & (fp[i] == fp[following])), fp[i], y)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    y = np.where(x > xp[-1], fp[-1] if right is None else right, y)
    return np.where(x == x, y, x if len(xp) > 1 else fp[0])[()]


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = np.asarray(bins), "left" if right else "right"
    return len(bins) - search_sorted(bins[::-1], x, side) if bins[0] > bins[-1] else search_sorted(bins, x, side)


def nan_to_number(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return x.copy()[()]
    top = float(np.finfo(x.dtype).max)
    result = np.where(x == np.inf, top if posinf is None else posinf, np.where(x != x, nan, x))
    return np.where(x == -np.inf, -top if neginf is None else neginf, result).astype(x.dtype)[()]


def filled(array: Any, value: Any) -> Any:
    array[...] = value
    return array


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    array, is_fixed = np.asarray(array), is_known(constant_values)
    padded = np.pad(np.zeros_like(array), pad_width, constant_values=constant_values if is_fixed else 0)
    if mode != "constant":
        assert mode in ("edge", "wrap", "reflect", "symmetric"), "np.pad was asked to compute its border"
        places = np.pad(np.arange(array.size).reshape(array.shape), pad_width, mode)  # type: ignore[call-overload]
        return filled(padded, array.ravel()[places])
    if not is_fixed:
        assert not np.ndim(constant_values), "np.pad was given several values that vary"
        filled(padded, constant_values)
    starts = np.broadcast_to(pad_width, (array.ndim, 2))[:, 0]
    padded[tuple([slice(start, start + size) for start, size in zip(starts, array.shape, strict=True)])] = array
    return padded


def copy_to(dst: Any, src: Any) -> None:
    source = np.result_type(dst.dtype, type(src)(0)) if type(src) in (int, float) else np.asarray(src).dtype
    assert np.can_cast(source, dst.dtype, "same_kind"), "a result did not fit the type of the array that took it"
    dst[...] = src if type(src) is int else np.asarray(src)


def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    indices = np.asarray(indices)
    assert indices.dtype.kind != "f", "a float was used as an index"
    indices = indices.astype(int)
    assert np.all((indices >= 0) & (indices < math.prod(shape))), "an index was out of range"
    return tuple([indices // math.prod(shape[axis + 1 :]) % shape[axis] for axis in range(len(shape))])


def _order_by_counting(a: Any) -> Any:
    """Each number's place in order is the count of those that come before it. That needs no indexed reads."""
    order, places = np.zeros(len(a), int), np.arange(len(a))
    for place, number in enumerate(a):
        order[np.sum(_sorts_before(a, number) | (~_sorts_before(number, a) & (places < place)))] = place
    return order


def sorted_vector(a: Any) -> Any:
    a = np.asarray(a)
    assert a.ndim == 1, "it sorted an array of several dimensions"
    return (
        a[_order_by_counting(a)] if len(a) > _FEW_TO_SORT else np.array(_by_insertion(a, None, _sorts_before), a.dtype)
    )


def sorting_order(a: Any, *, kind: str | None = None) -> Any:
    a = np.asarray(a)
    assert a.ndim == 1, "it sorted an array of several dimensions"
    if len(a) > _FEW_TO_SORT:
        order = _order_by_counting(a)
    else:
        order = np.array(_by_insertion(range(len(a)), a.__getitem__, _sorts_before), int)
    if kind not in ("stable", "mergesort"):
        # NumPy's order of equal numbers depends on the processor.
        assert np.all(_sorts_before(a[order][:-1], a[order][1:])), (
            'np.argsort met equal numbers, without `kind="stable"`'
        )
    return order


def write_result(function: Any, out: Any, where: Any, *arguments: Any, **keywords: Any) -> Any:
    """Do what `function(..., out=out, where=where)` does."""
    result = function(*arguments, **keywords)
    copy_to(out, result if where is None else np.where(where, result, out))
    return out


def _math_is_close(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    return a == b or (
        math.isfinite(a) and math.isfinite(b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    )


WRITTEN_OUT: dict[Any, Callable[..., Any]] = {
    max: largest, min: smallest, sum: total, any: any_of, all: all_of, sorted: in_order, map: mapped, filter: filtered,
    divmod: quotient_and_remainder,
    pow: lambda a, b: a**b,
    math.isclose: _math_is_close,
    math.dist: lambda p, q: math.hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)]),
    np.var: variance, np.isclose: is_close, np.searchsorted: search_sorted, np.interp: interpolate,
    np.digitize: digitize, np.nan_to_num: nan_to_number, np.nonzero: nonzero, np.sort: sorted_vector,
    np.argsort: sorting_order, np.average: average, np.linalg.norm: norm, np.round: round_to, np.around: round_to,
    np.copyto: copy_to, np.isin: is_in, np.unravel_index: unravel_index,
    np.trace: lambda a, offset=0: np.sum(np.diagonal(a, offset), -1),
    np.argwhere: lambda a: np.stack(nonzero(a), 1),
    np.count_nonzero: lambda a, axis=None: np.sum(np.not_equal(a, 0), axis),
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: np.sqrt(variance(a, axis, ddof=ddof, keepdims=keepdims)),
    np.ptp: lambda a, axis=None: np.subtract(np.max(a, axis), np.min(a, axis)),
    np.allclose: lambda *pair, **bounds: bool(np.all(is_close(*pair, **bounds))),
    np.array_equal: lambda a, b: np.shape(a) == np.shape(b) and bool(np.all(np.equal(a, b))),
    np.full: lambda shape, fill_value, dtype=None: filled(
        np.zeros(shape, np.asarray(fill_value).dtype if dtype is None else dtype), fill_value
    ),
    np.full_like: lambda a, fill_value, dtype=None: filled(np.zeros_like(a, dtype), fill_value),
}  # fmt: skip
