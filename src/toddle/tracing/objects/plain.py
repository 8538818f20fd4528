"""Running a function for real, when it changes nothing and none of its arguments depends on the state."""

import sys
import warnings
from collections import deque
from collections.abc import Callable
from enum import Enum
from operator import getitem
from types import BuiltinFunctionType, EllipsisType, NoneType
from typing import Any

import numpy as np

from toddle.tracing.objects.arrays import memory_owner, plain_array
from toddle.tracing.paths.heap import MAPPINGS, SEQUENCES, SETS
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import Items, Marker, Symbol, is_tuple, same_tuple

_CONSTANT_TYPES = frozenset((bool, int, float, str, bytes, NoneType, EllipsisType, range))
"""A subclass of one may run the user's own code, so it is no constant."""


class NotPlain(Exception):
    """The value depends on the state, or is an object whose methods only the interpreter may run."""


def is_pandas(value: Any) -> bool:
    return "pandas" in sys.modules and type(value).__module__.startswith("pandas")


def is_constant(value: Any) -> bool:
    kind = type(value)
    return kind in _CONSTANT_TYPES or (isinstance(value, np.generic | np.dtype | type | Enum) and kind is not Marker)


def plain(trace: Trace, value: Any) -> Any:
    """Return the value as ordinary Python. A container that holds just what the real one does is the real one."""
    kind = type(value)
    if is_constant(value) or kind in (BuiltinFunctionType, np.ufunc) or is_pandas(value):
        return value
    if kind is np.ndarray and value.dtype == object:
        trace.budget.spend(value.size // 16)
        if not all(is_constant(item) or is_pandas(item) for item in value.flat):
            raise NotPlain
    if kind is np.ndarray and (array := plain_array(trace, value)) is not None:
        return array
    if kind is slice:
        return slice(*(plain(trace, part) for part in (value.start, value.stop, value.step)))
    if is_tuple(value):
        return same_tuple(value, [plain(trace, part) for part in value])
    if kind in SEQUENCES and type(items := trace.read(value)) is Items and type(items.length) is not Symbol:
        trace.budget.spend(items.length // 8)
        values = [plain(trace, item) for item in items.values[: items.length]]
        if len(values) == len(value) and all(a is b for a, b in zip(values, value, strict=True)):
            return value
        return deque(values, value.maxlen) if kind is deque else kind(values)
    if kind in MAPPINGS:
        if not trace.read(value).in_order:
            raise NotPlain
        return {key: plain(trace, item) for key, item in trace.read(value).items()}
    raise NotPlain


def is_plain(trace: Trace, value: Any) -> bool:
    try:
        plain(trace, value)
    except NotPlain:
        return False
    return True


def attempt(trace: Trace, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call the function with real arguments. Its error is the real environment's too, on this path."""
    trace.budget.spend(1 + sum(x.size for x in arguments if type(x) is np.ndarray and function is not getitem) / 2000)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*arguments, **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        trace.fail(f"it raised {type(error).__name__}: {error!s:.100}")


def run(trace: Trace, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function that changes nothing. Raises `NotPlain` if its result could depend on the state."""
    given = [plain(trace, argument) for argument in arguments]
    named = {name: plain(trace, argument) for name, argument in keywords.items()}
    result = attempt(trace, function, *given, **named)
    sources = [*given, *named.values()]
    for source, argument in zip(sources, (*arguments, *keywords.values()), strict=True):
        # A view of a temporary copy would not follow the array itself.
        if type(source) is np.ndarray and source is not argument and _holds_view(result, memory_owner(source)):
            raise NotPlain
    _note_as_new(trace, result, sources)
    return result


def _holds_view(result: Any, owner: np.ndarray) -> bool:
    parts = result if type(result) in (list, tuple) else [result]
    return any(type(part) is np.ndarray and memory_owner(part) is owner for part in parts)


def _note_as_new(trace: Trace, result: Any, sources: list[Any]) -> None:
    if type(result) is np.ndarray:
        owner = memory_owner(result)
        trace.budget.spend(result.size // 1000)
        if not any(type(source) is np.ndarray and memory_owner(source) is owner for source in sources):
            trace.new(owner)
            if any(map(is_pandas, sources)) and owner is not result:
                trace.read_only[id(owner)] = "a pandas table"
    elif type(result) in (list, tuple):
        trace.budget.spend(len(result) // 16)
        for part in result:
            _note_as_new(trace, part, sources)
        if type(result) is list:
            trace.new(result)
    elif type(result) in (dict, *SETS):
        trace.new(result)
