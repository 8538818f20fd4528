"""Running a function for real, when it changes nothing and none of its arguments depends on the state."""

import sys
import warnings
from collections import deque
from collections.abc import Callable
from enum import Enum
from types import BuiltinFunctionType, EllipsisType, NoneType
from typing import Any

import numpy as np

from toddle.tracing.arrays import memory_owner, plain_array
from toddle.tracing.heap import MAPPINGS, SEQUENCES
from toddle.tracing.trace import Trace
from toddle.tracing.values import Marker, Symbol, is_tuple, same_tuple

_CONSTANTS = (int, float, str, bytes, NoneType, EllipsisType, np.generic, np.dtype, range, frozenset, type, Enum)


class NotPlain(Exception):
    """The value depends on the state, or is an object whose methods only the interpreter may run."""


def is_pandas(value: Any) -> bool:
    return "pandas" in sys.modules and type(value).__module__.startswith("pandas")


def is_constant(value: Any) -> bool:
    return isinstance(value, _CONSTANTS) and type(value) is not Marker


def plain(trace: Trace, value: Any) -> Any:
    """The value as ordinary Python. A container that holds just what the real one does is the real one."""
    kind = type(value)
    if is_constant(value) or kind in (BuiltinFunctionType, np.ufunc) or is_pandas(value):
        return value
    if kind is np.ndarray and (array := plain_array(trace, value)) is not None:
        return array
    if kind is slice:
        return slice(*(plain(trace, part) for part in (value.start, value.stop, value.step)))
    if is_tuple(value):
        return same_tuple(value, [plain(trace, part) for part in value])
    if kind in SEQUENCES and type((items := trace.read(value)).length) is not Symbol:
        trace.budget.spend(items.length // 64)
        values = [plain(trace, item) for item in items.values[: items.length]]
        if len(values) == len(value) and all(a is b for a, b in zip(values, value, strict=True)):
            return value
        return deque(values, value.maxlen) if kind is deque else kind(values)
    if kind in MAPPINGS:
        return {key: plain(trace, item) for key, item in trace.read(value).items()}
    raise NotPlain


def is_plain(trace: Trace, value: Any) -> bool:
    try:
        plain(trace, value)
    except NotPlain:
        return False
    return True


def attempt(trace: Trace, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call it with real arguments. Its error is the real environment's too, on this path."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*arguments, **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        trace.fail(f"it raised {type(error).__name__}: {error!s:.100}")


def run(trace: Trace, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Raises `NotPlain` before it has done anything, if it cannot."""
    given = [plain(trace, argument) for argument in arguments]
    named = {name: plain(trace, argument) for name, argument in keywords.items()}
    result = attempt(trace, function, *given, **named)
    _note_as_new(trace, result, [*given, *named.values()])
    return result


def _note_as_new(trace: Trace, result: Any, sources: list[Any]) -> None:
    if type(result) is np.ndarray:
        owner = memory_owner(result)
        trace.budget.spend(result.size // 1000)
        if not any(type(source) is np.ndarray and memory_owner(source) is owner for source in sources):
            trace.new(owner)
            if any(map(is_pandas, sources)) and owner is not result:
                trace.read_only[id(owner)] = "a pandas table"
    elif type(result) in (list, tuple):
        for part in result:
            _note_as_new(trace, part, sources)
        if type(result) is list:
            trace.new(result)
    elif type(result) in (dict, set):
        trace.new(result)
