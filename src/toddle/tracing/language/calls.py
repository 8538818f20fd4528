"""The tables of the functions that the interpreter knows. A call to any other that is not Python is refused."""

import copy
import inspect
import itertools
import logging
import math
import operator
import typing
import warnings
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import PassiveEnvChecker

from toddle.tracing.errors import Untraceable
from toddle.tracing.known import distributions, generators, library, sums
from toddle.tracing.known.attributes import has_own, read_own, write_own
from toddle.tracing.language import stand_ins
from toddle.tracing.objects import (
    attributes,
    copies,
    cropped,
    index_arrays,
    iteration,
    numbers,
    numpy_calls,
    operators,
    tables,
)
from toddle.tracing.objects.containers import length_of
from toddle.tracing.objects.lists import fixed_values, insert_item, new_list
from toddle.tracing.objects.plain import NotPlain, is_constant, is_plain, plain, run
from toddle.tracing.objects.scalars import UFUNC_OF
from toddle.tracing.objects.tables import Rows
from toddle.tracing.paths.heap import SETS
from toddle.tracing.paths.trace import Trace, is_absent
from toddle.tracing.paths.values import (
    ABSENT,
    NUMBER_KINDS,
    Choice,
    is_tuple,
    number_of,
)

_ONLY_FOR_CONSTANTS = (
    "zeros ones empty arange linspace eye identity indices meshgrid broadcast_shapes dtype finfo iinfo can_cast "
    "issubdtype result_type unique median percentile pad mean convolve polyval tril triu insert"
)
PURE = frozenset[Any](
    (
        *(function for function in vars(math).values() if callable(function)),
        *(getattr(np, name) for name in _ONLY_FOR_CONSTANTS.split()),
        *(function for function in library.WRITTEN_OUT if function.__module__.startswith("numpy")),
        *numpy_calls.DATA_ARGUMENTS,
        *numpy_calls.JOINING,
        *NUMBER_KINDS,
        *(np.array, np.flatnonzero, np.linalg.inv, np.linalg.solve, np.linalg.det, generators.poisson_table),
        *(round, divmod, pow, ord, chr, issubclass, str, repr, format, slice),
    )
) - {np.copyto}
"""These change nothing, so they are run for real when no argument depends on the state."""
_ITEM_CHOOSERS = frozenset((max, min, sorted, sum, any, all))
"""Their results may be among their arguments' items, so they are run for real only on constants."""
_TAKING_ANY_ORDER = frozenset((max, min, sorted, any, all, set, frozenset))
"""Without a `key`, their results do not depend on the order of a set's members."""
ITERATOR_MAKERS = frozenset(
    (zip, enumerate, map, filter, reversed, itertools.product, itertools.combinations, itertools.chain)
)
_OF_SERIES = frozenset(getattr(np, name) for name in tables.REDUCTIONS)
_LOG_LEVELS = ("debug", "info", "warning", "error", "critical")
SILENT = frozenset(
    (
        *(warnings.warn, gymnasium.logger.warn, gymnasium.logger.deprecation, object.__init__),
        *(getattr(home, name) for home in (logging, logging.Logger) for name in _LOG_LEVELS),
    )
)
"""These print messages, which compiled episodes leave out."""


# mypy takes half a minute over these three tables if they are written as one.
_FOR_NUMPY: dict[Any, Callable[..., Any]] = {
    np.ascontiguousarray: partial(numpy_calls.make_array, copy=False, ndmin=1, order="C"),
    np.array: numpy_calls.make_array,
    np.where: stand_ins.where,
    np.roll: numpy_calls.roll,
    np.rot90: numpy_calls.rot90,
    np.flatnonzero: cropped.flat_nonzero,
    library.as_index: index_arrays.as_index,
    library.rows_at: index_arrays.rows_at,
    library.put_rows: index_arrays.put_rows,
    np.pad: stand_ins.padded,
    np.sum: stand_ins.array_sum,
    np.mean: stand_ins.array_mean,
    np.empty_like: numpy_calls.of_shape_and_type(np.zeros_like),
    np.isscalar: stand_ins.is_scalar,
}
_FOR_PYTHON: dict[Any, Callable[..., Any]] = {
    copy.copy: copies.shallow_copy,
    copy.deepcopy: copies.deep_copy,
    abs: lambda trace, value: operators.apply_operator(trace, operator.abs, value),
    bool: lambda trace, value=False: number_of(operators.truth(trace, value), bool),
    round: numbers.rounded,
    len: length_of,
    range: iteration.counting,
    zip: iteration.zipped,
    enumerate: iteration.enumerated,
    reversed: iteration.backwards,
    list: lambda trace, items=(): iteration.as_list(trace, items),
    tuple: lambda trace, items=(): fixed_values(trace, iteration.as_list(trace, items)),
    deque: stand_ins.new_deque,
    defaultdict: stand_ins.new_default_dict,
    slice: lambda trace, *ends: slice(*ends),
    list.append: lambda trace, target, value: insert_item(trace, target, None, value),
    isinstance: stand_ins.is_instance,
    type: stand_ins.type_of,
    getattr: attributes.attribute_or_default,
    hasattr: lambda trace, owner, name: number_of(~is_absent(attributes.read_attribute(trace, owner, name)), bool),
    setattr: attributes.write_attribute,
    vars: lambda trace, owner: attributes.attribute_or_default(trace, owner, "__dict__"),
    has_own: stand_ins.has_own,
    read_own: stand_ins.read_own,
    write_own: stand_ins.write_own,
    callable: lambda trace, value: type(value := trace.one(value)) is attributes.Method or callable(value),
    next: stand_ins.next_item,
    print: stand_ins.print_nothing,
    typing.cast: lambda trace, _, value: value,
    generators.is_known: is_plain,
}
STAND_INS: dict[Any, Callable[..., Any]] = {
    **numbers.MATH,
    **{kind: partial(numbers.as_kind, kind) for kind in NUMBER_KINDS},
    **{function: lambda trace, *x, f=function: operators.apply_operator(trace, f, *x) for function in UFUNC_OF},
    **{f: partial(stand_ins.of_arrays, f) for f in (*numpy_calls.DATA_ARGUMENTS, *numpy_calls.JOINING)},
    **{f: numpy_calls.of_shape_and_type(f) for f in (np.zeros_like, np.ones_like, np.shape, np.ndim, np.size)},
    **{f: partial(stand_ins.with_settings, f) for f in (np.zeros, np.ones, np.empty, np.arange, np.eye, np.linspace)},
    **{f: partial(stand_ins.combinations, f) for f in (itertools.product, itertools.combinations, itertools.chain)},
    **dict.fromkeys((str, repr, format), stand_ins.unread_text),
    **dict.fromkeys((np.asarray, np.asanyarray), partial(numpy_calls.make_array, copy=False)),
    **dict.fromkeys(SILENT, lambda trace, *_, **__: None),
    **{kind: partial(stand_ins.new_dict, kind) for kind in (dict, OrderedDict)},
    **{kind: partial(stand_ins.new_set, kind) for kind in SETS},
    **{f: f for f in (sums.add_compensated, sums.compensated_total)},
    **_FOR_NUMPY,
    **_FOR_PYTHON,
}  # fmt: skip
"""Each stand-in takes the trace, and then what the real function takes."""
WRITTEN_OUT = library.WRITTEN_OUT | {
    # This wrapper only warns, in its first few steps.
    PassiveEnvChecker.reset: gymnasium.Wrapper.reset,
    PassiveEnvChecker.step: gymnasium.Wrapper.step,
}


_signature = cache(inspect.signature)


def _is_immutable(value: Any) -> bool:
    return is_constant(value) or (is_tuple(value) and all(map(_is_immutable, value)))


def _only_constant_items(trace: Trace, arguments: tuple[Any, ...]) -> bool:
    given = plain(trace, arguments)
    trace.budget.spend(sum(len(x) for x in given if type(x) is range) / 100)
    return all(all(map(_is_immutable, x)) if type(x) in (list, deque) else _is_immutable(x) for x in given)


def call_known(trace: Trace, function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Call a function through the tables, or return `ABSENT` if it is in none."""
    if name := distributions.scipys_name(function):
        own = distributions.WRITTEN_OUT.get(name)
        return trace.call(own, *arguments, **keywords) if own else ABSENT
    is_ufunc = type(function) is np.ufunc
    if is_ufunc or function in PURE:
        arguments, keywords = _with_output_by_name(function, arguments, keywords)
        if (out := keywords.pop("out", None)) is not None:
            where = keywords.pop("where", None) if is_ufunc else None
            return trace.call(library.write_result, function, out, where, *arguments, **keywords)
    if function in _TAKING_ANY_ORDER and "key" not in keywords and len(arguments) == 1 and _is_a_set(arguments[0]):
        arguments = (new_list(trace, trace.read(trace.one(arguments[0]))),)
    if function is np.std and len(arguments) == 1 and type(arguments[0]) is Rows:
        values = _as_argument(trace, arguments[0], function)
        return trace.call(library.deviation_of_series, values, **{"ddof": 0} | keywords)
    if function not in (zip, enumerate, list, library.listed):
        arguments = tuple(_as_argument(trace, argument, function) for argument in arguments)
    if (result := cropped.call_on_cropped(trace, function, *arguments, **keywords)) is not ABSENT:
        return result
    try:
        if function in PURE or (is_ufunc and len(arguments) == function.nin):
            return run(trace, function, *arguments, **keywords)
        if function in _ITEM_CHOOSERS and not keywords and _only_constant_items(trace, arguments):
            return run(trace, function, *arguments)
    except NotPlain:
        pass
    if is_ufunc:
        return numpy_calls.call_ufunc(trace, function, *arguments, **keywords)
    if function in STAND_INS:
        return STAND_INS[function](trace, *arguments, **keywords)
    if function in WRITTEN_OUT:
        try:
            _signature(WRITTEN_OUT[function]).bind(*arguments, **keywords)
        except TypeError:
            raise Untraceable(f"it calls {function.__name__} with options that cannot be compiled") from None
        return trace.call(WRITTEN_OUT[function], *arguments, **keywords)
    return ABSENT


def _is_a_set(value: Any) -> bool:
    return all(type(option) in SETS for option in (value.options if type(value) is Choice else [value]))


def _with_output_by_name(
    function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """No call that is run for real may write to its arguments, so `out` must be found wherever it stands.

    The `dtype` before it is named too.
    """
    names = _parameter_names(function)
    given = dict(zip(names, arguments, strict=False)) | keywords
    if given.get("overwrite_input") or (function is np.nan_to_num and given.get("copy", True) is not True):
        raise Untraceable(f"it lets np.{function.__name__} overwrite its input")
    place = min(
        (names.index(name) for name in ("dtype", "out") if name in names and "out" in names), default=len(arguments)
    )
    return arguments[:place], dict(zip(names[place:], arguments[place:], strict=False)) | keywords


@cache
def _parameter_names(function: Any) -> list[str]:
    if type(function) is np.ufunc:
        return [f"x{number}" for number in range(function.nin)] + ["out"] * function.nout
    if isinstance(function, type) or not function.__module__.startswith("numpy") or function is np.einsum:
        return []
    return list(inspect.signature(function).parameters)


def _as_argument(trace: Trace, value: Any, function: Any) -> Any:
    if type(value) is not Rows:
        return iteration.as_list(trace, value) if type(value) is iteration.Turns else value
    if function in (np.array, np.asarray) or (function in _OF_SERIES and value.is_whole_series):
        return value.as_array(trace)
    if type(function) is np.ufunc or function in PURE:
        raise Untraceable(f"it calls {function.__name__} on a table's rows. Call it on their `.values`")
    return value
