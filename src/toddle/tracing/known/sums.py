"""Adding floats in the order that NumPy, Python and BLAS do. Ten times 0.1 is 1.0 in only some orders."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from toddle.lanes import floor, maximum, sqrt, where
from toddle.lanes.control import call, when
from toddle.lanes.memory import count_up, load, store
from toddle.lanes.operations import FLOAT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, any_of, apply, lane, select
from toddle.tracing.known.maths import compute
from toddle.tracing.paths.cells import Cells, place_at
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import PYTHON_KINDS, is_number, kinds_of, lane_of, number_of

_ACCUMULATORS, _BLOCK = 8, 128
"""NumPy's pairwise sum halves an array until a part fits a block, and adds a block's numbers in interleaved sums."""
_NO_TERM = -0.0
"""Adding this number changes no float, not even in its sign."""
_DOT_TRIALS = 32


def pairwise_sum(terms: Sequence[Lane], count: Any) -> Lane:
    """Add the first `count` terms as NumPy does. The count may be a lane value."""
    nothing = lane(_NO_TERM, terms[0].type)

    def part(start: Any, stop: Any, most: int) -> Lane:
        length = stop - start
        if (most := length if type(length) is int else most) > _BLOCK:
            middle = where(length > _BLOCK, start + length // 2 // _ACCUMULATORS * _ACCUMULATORS, stop)
            most = max(_BLOCK, most // 2 + _ACCUMULATORS)
            return part(start, middle, most) + part(middle, stop, most)
        rest = stop - length % _ACCUMULATORS if most >= _ACCUMULATORS else start
        sums = [nothing] * _ACCUMULATORS
        for place in range(len(terms) - len(terms) % _ACCUMULATORS):
            row = place - place % _ACCUMULATORS
            sums[place % _ACCUMULATORS] += where((row >= start) & (row < rest), terms[place], nothing)
        while len(sums) > 1:
            sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=True)]
        return sum((where((i >= rest) & (i < stop), term, nothing) for i, term in enumerate(terms)), sums[0])

    return part(0, count, len(terms))


def pairwise_sum_in_loops(terms: Cells, count: Lane) -> Lane:
    """Do what `pairwise_sum` does, with code only for each block."""
    nothing = lane(_NO_TERM, terms.dtype)

    def part(start: Any, length: Lane, most: int) -> Lane:
        if most > _BLOCK:
            half = select(length > _BLOCK, length // (2 * _ACCUMULATORS) * _ACCUMULATORS, length)
            most = max(_BLOCK, most // 2 + _ACCUMULATORS)
            return part(start, half, most) + part(start + half, length - half, most)
        rows = length // _ACCUMULATORS

        def row(i: Lane, *sums: Lane) -> list[Lane]:
            return [x + terms.at(i * _ACCUMULATORS + column + start) for column, x in enumerate(sums)]

        sums = count_up(rows, row, [nothing] * _ACCUMULATORS, most=_BLOCK)
        while len(sums) > 1:
            sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=True)]
        rest = rows * _ACCUMULATORS
        return count_up(length - rest, lambda i, x: [x + terms.at(start + rest + i)], sums, most=_ACCUMULATORS)[0]

    return part(0, count, terms.size)


def reduced_in_a_loop(ufunc: np.ufunc, array: np.ndarray, terms: Cells, axis: Any) -> Cells:
    """Do what `reduced` does, by a loop over a table that says which term to take into which, in NumPy's order."""
    steps: list[tuple[int, int]] = []
    totals: dict[int, int] = {}

    def in_turn(places: Sequence[int]) -> int:
        steps.extend((places[0], place) for place in places[1:])
        return places[0]

    def pairwise(run: list[int]) -> int:
        if len(run) > _BLOCK:
            middle = len(run) // 2 // _ACCUMULATORS * _ACCUMULATORS
            return in_turn([pairwise(run[:middle]), pairwise(run[middle:])])
        rest = len(run) - len(run) % _ACCUMULATORS
        steps.extend((run[i % _ACCUMULATORS], run[i]) for i in range(_ACCUMULATORS, rest))
        sums = run[: min(rest, _ACCUMULATORS)]
        while len(sums) > 1:
            sums = list(map(in_turn, zip(sums[::2], sums[1::2], strict=True)))
        return in_turn(sums + run[rest:])

    for place, run in _runs(array, terms.dtype, axis):
        parts = [pairwise(run)] if ufunc is np.add else run
        totals[place] = in_turn([totals[place], *parts] if place in totals else parts)
    if steps:
        targets, sources = np.array(steps).T.copy()

        def turn(i: Lane, memory: Lane) -> list[Lane]:
            target, term = place_at(targets, i), load(memory, place_at(sources, i))
            return [store(memory, target, compute(ufunc, terms.dtype, load(memory, target), term))]

        terms = Cells(count_up(len(steps), turn, [terms.memory()])[0])
    results = terms.moved(np.array([totals[place] for place in sorted(totals)]))
    # NumPy's sums start at 0, which leaves no -0.
    return (
        Cells.computed(results.size, terms.dtype, lambda i: results.at(i) + 0, results) if ufunc is np.add else results
    )


def reduced(
    ufunc: np.ufunc, array: np.ndarray, terms: np.ndarray, axis: Any, dtype: np.dtype, initial: Any
) -> np.ndarray:
    """Do `ufunc.reduce`, flattened. `array` gives the layout in memory, and `terms` the lane values in its shape."""
    results: dict[int, Lane] = {}
    flat, first = terms.ravel(), [] if initial is None else [lane(initial, dtype)]
    for place, run in _runs(array, dtype, axis):
        parts = flat[run].tolist()
        if ufunc is np.add and dtype.kind == "f" and len(run) > 1:
            parts = [pairwise_sum(parts, len(parts))]
        before = [results[place]] if place in results else first
        results[place] = reduce(partial(compute, ufunc, dtype), before + parts)
    return np.fromiter((results[place] for place in sorted(results)), object)


def _runs(array: np.ndarray, dtype: np.dtype, axis: Any) -> Iterator[tuple[int, list[int]]]:
    """List the runs of elements that NumPy reduces in one loop, as the flat places of each result and of its terms.

    The runs depend on the strides and on NumPy's buffering, so NumPy's own iterator is asked for them.
    """
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
    kept = [own for own in range(array.ndim) if own not in axes]
    strides = [stride // array.itemsize for stride in array.strides]
    reach = sum(abs(stride) * (size - 1) for stride, size in zip(strides, array.shape, strict=True))
    # The places lie as the array does, and need a cast if it does.
    memory = np.empty(2 * reach + 1, np.float64 if array.dtype == dtype else np.int64)
    places = as_strided(memory[reach:], array.shape, [stride * memory.itemsize for stride in strides])
    places[...] = np.arange(array.size).reshape(array.shape)
    operands: Any = [None, places]
    uses: Any = [["readwrite", "allocate"], ["readonly"]]
    iterator = np.nditer(
        operands,
        ["buffered", "external_loop", "grow_inner", "delay_bufalloc", "reduce_ok"],
        uses,
        [FLOAT64, FLOAT64],
        op_axes=[[kept.index(own) if own in kept else -1 for own in range(array.ndim)], None],  # type: ignore[list-item]
    )
    with iterator:
        results = iterator.operands[0]
        results[...] = np.arange(results.size).reshape(results.shape)
        iterator.reset()
        for totals, run in iterator:
            if totals[0] == totals[-1]:
                yield int(totals[0]), run.astype(int).tolist()
            else:
                yield from ((int(total), [int(place)]) for total, place in zip(totals, run, strict=True))


def _loss(a: Lane, b: Lane) -> Lane:
    """Return what rounding takes from `a + b`, exactly (Knuth's two-sum)."""
    total = a + b
    share = total - a
    return (a - (total - share)) + (b - share)


def _restored(total: Lane, lost: Lane) -> Lane:
    return select((lost != 0) & (abs(lost) < math.inf), total + lost, total)


def add_compensated(trace: Trace, running: tuple[Any, Any, Any], item: Any) -> tuple[Any, Any, Any]:
    """Do one step of Python's `sum`, which keeps what rounding loses while the total is one of its own floats.

    `running` is the total, its loss, and a bound on losses that count or not by types that tracing cannot tell apart.
    """
    total, item = trace.one(running[0]), trace.one(item)
    if not (is_number(total) and is_number(item) and float in kinds_of(total) and kinds_of(item) & PYTHON_KINDS):
        return trace.call(operator.add, compensated_total(trace, running), item), 0.0, 0.0
    trace.budget.spend(4)
    before, (lost, doubt) = lane_of(total, FLOAT64), map(lane_of, running[1:])
    loss = _loss(before, lane_of(item, FLOAT64))
    if not kinds_of(item) <= PYTHON_KINDS:
        # One of NumPy's numbers would take in the loss so far, and end the compensation.
        _require_no_doubt(trace, before, lane(0.0, FLOAT64), abs(lost) + doubt)
        lost, doubt = lane(0.0, FLOAT64), doubt + abs(lost) + abs(loss)
    elif not kinds_of(total) <= PYTHON_KINDS:
        doubt += abs(loss)
    elif kinds_of(total) != {float}:
        may_be_int = before == floor(before)
        lost, doubt = lost + select(may_be_int, 0.0, loss), doubt + select(may_be_int, abs(loss), 0.0)
    else:
        lost += loss
    return trace.call(operator.add, total, item), number_of(lost, float), number_of(doubt, float)


def compensated_total(trace: Trace, running: tuple[Any, Any, Any]) -> Any:
    """Return the result of the steps of `add_compensated`."""
    total, (lost, doubt) = trace.one(running[0]), map(lane_of, running[1:])
    if not (is_number(total) and float in kinds_of(total)):
        return total
    _require_no_doubt(trace, lane_of(total), lost, doubt)
    return number_of(_restored(lane_of(total), lost), *kinds_of(total))


def _require_no_doubt(trace: Trace, total: Lane, lost: Lane, doubt: Lane) -> None:
    if doubt.constant != 0:
        trace.require_types(_restored(total, lost - doubt) < _restored(total, lost + doubt))


def exact_sum(trace: Trace, terms: Sequence[Lane]) -> Lane:
    """Add as `math.fsum` does. That is exact unless the terms' sizes lie more than about 15 digits apart."""
    total = lost = lane(0.0, FLOAT64)
    for term in terms:
        loss = _loss(total, term)
        trace.require(_loss(lost, loss) == 0, "math.fsum met numbers that are not finite, or too far apart in size")
        total, lost = total + term, lost + loss
    return total + lost


def fused(a: Any, b: Any, c: Any) -> Lane:
    """Return `a * b + c`, rounded once."""
    return apply("exact_multiply_add", a, b, c)


def hypotenuse(*sides: Lane) -> Lane:
    """Compute `math.hypot`, which rounds correctly."""
    return (
        call(_hypotenuse_of(len(sides)), sides)[0] if len(sides) > 1 else abs(lane(sides[0] if sides else 0, FLOAT64))
    )


@cache
def _hypotenuse_of(count: int) -> Program:
    """It is one program, so that equal calls become one node."""

    def extreme(sides: Sequence[Lane]) -> list[Lane]:
        # A power of two keeps the squares in range, and loses nothing.
        scale = select(reduce(maximum, map(abs, sides)) > 1, 2.0**-600, lane(2.0**600, FLOAT64))
        root = _corrected_root([side * scale for side in sides]) / scale
        return [select(any_of(abs(side) == math.inf for side in sides), math.inf, root)]

    def function(*sides: Lane) -> list[Lane]:
        root = _corrected_root(sides)
        return when(~((root > 2.0**-300) & (root < 2.0**300)), lambda: extreme(sides), [root], rare=True)

    return Program.trace(function, [FLOAT64] * count, FLOAT64)


def _corrected_root(sides: Sequence[Lane]) -> Lane:
    """Return the root of the rounded squares, corrected by what they lost."""
    total = sides[0] * sides[0]
    lost = fused(sides[0], sides[0], -total)
    for side in sides[1:]:
        square = side * side
        lost += fused(side, side, -square) + _loss(total, square)
        total += square
    root = sqrt(total)
    return select(root > 0, root + (fused(-root, root, total) + lost) / (2 * root), root)


def _dot_in_turn(a: Sequence[Lane], b: Sequence[Lane]) -> Lane:
    return sum(map(operator.mul, a, b, strict=True), lane(0, a[0].type))


def _dot_fused(a: Sequence[Lane], b: Sequence[Lane]) -> Lane:
    return reduce(lambda total, pair: fused(pair[0], pair[1], total), zip(a, b, strict=True), lane(0, a[0].type))


def _dot_in_float64(a: Sequence[Lane], b: Sequence[Lane]) -> Lane:
    return sum(map(operator.mul, a, b, strict=True), lane(0, FLOAT64)).astype(a[0].type)


@cache
def dot_product(dtype: np.dtype, length: int) -> Callable[[Sequence[Lane], Sequence[Lane]], Lane]:
    """Multiply two vectors as this machine's BLAS does, or in the plainest way if its way is none of those here."""
    trials = np.random.default_rng(0).normal(size=(_DOT_TRIALS, 2, length)).astype(dtype)
    for way in (_dot_in_turn, _dot_fused, _dot_in_float64):
        if all(way(*([lane(x, dtype) for x in side] for side in pair)).constant == np.dot(*pair) for pair in trials):
            return way
    return _dot_in_turn
