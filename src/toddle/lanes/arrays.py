"""NumPy's ufuncs and functions on lane values, and on small arrays of them. Each works an element at a time."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np

from toddle.lanes.functions import clip, function_for, maximum, minimum, sign, where
from toddle.lanes.operations import BOOL, DERIVED_FUNCTIONS, LIBRARY_CALLS
from toddle.lanes.values import Lane, NumPyOperand

_new_array = np.array
_without_numpy_scalars = np.frompyfunc(lambda x: x.item() if isinstance(x, np.generic) else x, 1, 1)


def _truth(x: Any) -> Any:
    return x.astype(BOOL) if isinstance(x, Lane) else np.bool_(x)


def _is_negative(x: Any) -> Any:
    """Whether the number's sign bit is set, as that of -0 is."""
    if not isinstance(x, Lane):
        return np.signbit(x)
    return x.view(f"i{x.type.itemsize}") < 0 if x.type.kind == "f" else x < 0


def _scaled(above: float, below: float, x: Any) -> Any:
    """NumPy works out the factor in the number's own precision."""
    kind = x.type.type if isinstance(x, Lane) and x.type.kind == "f" else float
    return x * float(kind(above) / kind(below))


_DIRECT = ("sin", "cos", "tanh", "exp", "log", "sqrt", "arctan2", "floor", "rint", "trunc", "fmod", *LIBRARY_CALLS)
UFUNCS: dict[str, Callable[..., Any]] = {name: function_for(name) for name in (*_DIRECT, *DERIVED_FUNCTIONS)} | {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "power": operator.pow, "negative": operator.neg,
    "positive": operator.pos, "conjugate": operator.pos, "absolute": abs, "fabs": abs, "float_power": operator.pow,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": operator.eq, "not_equal": operator.ne, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor, "left_shift": operator.lshift, "right_shift": operator.rshift,
    "minimum": minimum, "maximum": maximum, "clip": clip, "sign": sign, "signbit": _is_negative,
    "invert": lambda x: not x if isinstance(x, bool) else ~x,
    "logical_and": lambda a, b: _truth(a) & _truth(b),
    "logical_or": lambda a, b: _truth(a) | _truth(b),
    "logical_xor": lambda a, b: _truth(a) ^ _truth(b),
    "logical_not": lambda x: ~_truth(x),
    "fmin": lambda a, b: where((a < b) | (b != b), a, b),
    "fmax": lambda a, b: where((a > b) | (b != b), a, b),
    "ceil": lambda x: -np.floor(-x),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "arctan": lambda x: np.arctan2(x, 1),
    "copysign": lambda a, b: where(_is_negative(b), -abs(a), abs(a)),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    **dict.fromkeys(("radians", "deg2rad"), partial(_scaled, math.pi, 180)),
    **dict.fromkeys(("degrees", "rad2deg"), partial(_scaled, 180, math.pi)),
}  # fmt: skip
"""What each ufunc does to single elements."""


class LaneArray(NumPyOperand, np.ndarray):
    """An array whose elements are lane values or numbers."""

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        """Convert the elements. Floats keep the task's precision, whichever float type is asked for."""
        kind = np.dtype(dtype).kind
        return self.copy() if kind == "O" else each({"f": operator.pos, "b": _truth}.get(kind, np.trunc), self)

    def mean(self, axis: int | None = None, **options: Any) -> Any:  # type: ignore[override]
        return self.sum(axis, **options) / (self.size if axis is None else self.shape[axis])


class LaneTuple(NumPyOperand, tuple[Any, ...]):
    """A tuple that NumPy's functions take for a `LaneArray`."""

    __slots__ = ()


def objects(values: Any) -> np.ndarray:
    """Return a plain array of Python objects. It is a view if `values` is an array of objects already."""
    if isinstance(values, np.ndarray):
        return values.view(np.ndarray) if values.dtype == object else values.astype(object)
    return _new_array(values, object)


def _wrapped(result: Any) -> Any:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(LaneArray) if result.ndim else result[()]
    return type(result)(map(_wrapped, result)) if type(result) in (tuple, list) else result


def _unwrapped(value: Any) -> Any:
    if isinstance(value, NumPyOperand):
        return objects(value)
    return type(value)(map(_unwrapped, value)) if type(value) in (tuple, list) else value


def each(function: Callable[..., Any], *values: Any) -> Any:
    result = np.frompyfunc(function, len(values), 1)(*map(objects, values))
    return _wrapped(result) if any(map(holds_lanes, values)) else _new_array(np.asarray(result).tolist())[()]


def holds_lanes(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype == object and any(isinstance(value, Lane) for value in values.flat)
    return isinstance(values, Lane) or (isinstance(values, tuple | list) and any(map(holds_lanes, values)))


def _ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    # One of NumPy's scalars would bring its arithmetic with a lane value back here, without end.
    name, arrays = ufunc.__name__, [objects(_without_numpy_scalars(objects(x))) for x in inputs]
    options = {key: value for key, value in options.items() if key != "dtype" and value is not True} | (
        {"keepdims": True} if options.get("keepdims") else {}
    )
    if name == "matmul":
        result = np.matmul(*arrays)
    elif name not in UFUNCS:
        raise TypeError(f"np.{name} does not work on lane values")
    elif method == "reduce" and options.get("axis", 0) is None and not options.get("keepdims"):
        first = [options["initial"]] if "initial" in options else [_truth(True)] * (name == "logical_and")
        result = reduce(UFUNCS[name], [*first, *arrays[0].flat])
    else:
        result = getattr(np.frompyfunc(UFUNCS[name], ufunc.nin, 1), method)(*arrays, **options)
    if out is None:
        return _wrapped(result)
    if out[0].dtype != object:
        raise TypeError("an array of plain numbers cannot take lane values in place. Write `a = a + b` for `a += b`")
    out[0][...] = result
    return out[0]


def _norm(x: Any, ord: Any = None, axis: int | None = None) -> Any:
    if ord is not None and (ord not in (1, 2, math.inf) or (axis is None and np.ndim(x) != 1)):
        raise TypeError("only the 1, 2 and infinity norms of vectors work on lane values")
    if ord in (1, math.inf):
        return (np.add if ord == 1 else np.maximum).reduce(abs(x), axis)
    return np.sqrt((x * x).sum(axis))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (given if given is not None else other for given, other in ((a_min, min), (a_max, max)))
    a = a if low is None else each(maximum, low, a)
    return a if high is None else each(minimum, high, a)


def first_best(values: Any, better: Callable[[Any, Any], Any], places: Any) -> Any:
    """Return the entry of `places` at the first of the best values."""
    best, chosen = values[0], places[0]
    for value, place in zip(values[1:], places[1:], strict=True):
        wins = better(value, best)
        best, chosen = where(wins, value, best), where(wins, place, chosen)
    return chosen


def _place_of_best(better: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """NumPy takes the first NaN for both the largest and the least."""

    def beats(x: Any, best: Any) -> Any:
        return (best == best) & (better(x, best) | (x != x))

    def place_of_best(a: Any, axis: int | None = None) -> Any:
        rows = objects(a).ravel() if axis is None else objects(a)
        return _wrapped(
            np.apply_along_axis(lambda row: objects(first_best(row, beats, range(len(row)))), axis or 0, rows)
        )

    return place_of_best


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, keepdims=False: _ufunc(ufunc, "reduce", a, axis=axis, keepdims=keepdims)


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: partial(each, where),
    np.clip: _clip,
    np.linalg.norm: _norm,
    np.mean: lambda a, axis=None: objects(a).view(LaneArray).mean(axis),
    np.round: lambda a, decimals=0: np.rint(a * 10.0**decimals) / 10.0**decimals,
    np.argmax: _place_of_best(operator.gt),
    np.argmin: _place_of_best(operator.lt),
    **dict.fromkeys((np.max, np.amax), _reduction(np.maximum)),
    **dict.fromkeys((np.min, np.amin), _reduction(np.minimum)),
    np.any: _reduction(np.logical_or),
    np.all: _reduction(np.logical_and),
}
"""Stand-ins for the functions that would branch on a value. The rest only move, add and multiply objects."""


def _function(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](
            *(_wrapped(objects(x)) if type(x) is LaneTuple else x for x in arguments), **options
        )
    return _wrapped(function(*map(_unwrapped, arguments), **{name: _unwrapped(x) for name, x in options.items()}))


NumPyOperand.handlers.update(ufunc=_ufunc, function=_function, each=each)


@contextmanager
def arrays_of_lanes() -> Iterator[None]:
    """For a while `np.array` and `np.asarray` make a `LaneArray` of lane values. NumPy has no hook for these two."""

    def making(real: Callable[..., Any]) -> Callable[..., Any]:
        def make(values: Any = (), dtype: Any = None, *arguments: Any, **options: Any) -> Any:
            if not holds_lanes(values):
                return real(values, dtype, *arguments, **options)
            return objects(values).view(LaneArray).astype(dtype or object)

        return make

    originals: dict[str, Any] = {"array": np.array, "asarray": np.asarray}
    vars(np).update({name: making(real) for name, real in originals.items()})
    try:
        yield
    finally:
        vars(np).update(originals)
