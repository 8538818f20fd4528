"""The tables of the functions that the interpreter knows. A call to any other that is not Python is refused."""

import copy
import dataclasses
import inspect
import itertools
import logging
import math
import operator
import sys
import typing
import warnings
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from enum import EnumType
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import PassiveEnvChecker

from toddle.tracing import attributes, copying, generators, iteration, library, numbers, numpy_calls, operators, tables
from toddle.tracing.containers import entries_of, length_of, place_among, updated, write_item
from toddle.tracing.errors import Untraceable
from toddle.tracing.heap import MAPPINGS, SETS
from toddle.tracing.lists import fixed_values, insert_item, new_list
from toddle.tracing.merging import pick
from toddle.tracing.plain import NotPlain, attempt, is_constant, is_plain, plain, run
from toddle.tracing.scalars import UFUNC_OF
from toddle.tracing.tables import Rows
from toddle.tracing.trace import Trace, is_absent
from toddle.tracing.values import (
    ABSENT,
    NUMBER_KINDS,
    SEED,
    TEXT,
    Entries,
    Items,
    Marker,
    Symbol,
    is_tuple,
    number_of,
    type_name,
)

_ONLY_FOR_CONSTANTS = (
    "zeros ones empty arange linspace eye identity indices meshgrid broadcast_shapes dtype finfo iinfo can_cast "
    "issubdtype result_type unique median percentile pad average convolve polyval tril triu isin insert"
)
PURE = frozenset(
    (
        *(function for function in vars(math).values() if callable(function)),
        *(getattr(np, name) for name in _ONLY_FOR_CONSTANTS.split()),
        *(function for function in library.WRITTEN_OUT if function.__module__.startswith("numpy")),
        *numpy_calls.DATA_ARGUMENTS,
        *numpy_calls.JOINING,
        *NUMBER_KINDS,
        *(np.array, np.linalg.inv, np.linalg.solve, np.linalg.det, generators.poisson_table),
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
"""Messages, which compiled episodes leave out."""


def _print(trace: Trace, *_: Any, file: Any = None, **__: Any) -> None:
    if not any(file is terminal for terminal in (None, sys.stdout, sys.stderr)):
        raise Untraceable("it writes to a file")


def _is_instance(trace: Trace, value: Any, classes: Any) -> bool:
    value, classes = trace.one(value), plain(trace, classes) if is_tuple(classes) else classes
    kinds = (
        value.kinds
        if type(value) is Symbol
        else [int if value is SEED else str if value is TEXT else _type(trace, value)]
    )
    if len(answers := {attempt(trace, issubclass, kind, classes) for kind in kinds}) > 1:
        raise Untraceable("it asks for the type of a number that has no one type")
    return answers.pop()


def _type(trace: Trace, value: Any) -> type:
    value = trace.one(value)
    if (
        type(value) in (tables.Row, Rows, Marker, iteration.Turns)
        or id(value) in trace.iterators
        or (type(value) is Symbol and len(value.kinds) > 1)
    ):
        raise Untraceable(f"it asks for the type of {type_name(value)}, which has no one type")
    return next(iter(value.kinds)) if type(value) is Symbol else getattr(type(value), "stands_for", type(value))


def _dict(kind: type, trace: Trace, source: Any = (), **keywords: Any) -> dict[Any, Any]:
    source, made = trace.one(source), trace.new(kind())
    if type(source) in MAPPINGS:
        return trace.new(made, updated(entries_of(trace, source), Entries(keywords)))
    pairs = [fixed_values(trace, pair) for pair in fixed_values(trace, trace.call(list, source))]
    for key, value in (*pairs, *keywords.items()):
        trace.deciding(partial(write_item, trace, made, key, value))
    return made


def _filled(empty: Any, add: Callable[..., None], trace: Trace, items: Any) -> Any:
    made = trace.new(empty, Items((), 0))
    trace.call(library.add_each, add, made, items)
    return made


def _set(kind: type, trace: Trace, items: Any = ()) -> Any:
    if is_plain(trace, items):
        return trace.new(attempt(trace, kind, attempt(trace, list, plain(trace, items))))
    return _filled(kind(), library.Sequences.add, trace, items)


def _text(trace: Trace, *_: Any) -> Any:
    return TEXT


def _with_settings(function: Callable[..., Any], trace: Trace, *arguments: Any, **keywords: Any) -> Any:
    named = {name: numpy_calls.setting(trace, value) for name, value in keywords.items()}
    return run(trace, function, *(numpy_calls.setting(trace, value) for value in arguments), **named)


def _combinations(function: Callable[..., Any], trace: Trace, *arguments: Any, **keywords: Any) -> list[Any]:
    given = [value if type(value) is int else fixed_values(trace, trace.call(list, value)) for value in arguments]
    found = list(itertools.islice(attempt(trace, function, *given, **keywords), int(trace.budget.work) + 1))
    trace.budget.spend(len(found))
    return new_list(trace, found)


def _of_arrays(function: Callable[..., Any], trace: Trace, *arguments: Any, **keywords: Any) -> Any:
    return numpy_calls.call_function(trace, function, *arguments, **keywords)


def _sum(trace: Trace, values: Any, *arguments: Any, **keywords: Any) -> Any:
    if arguments or keywords or (total := numpy_calls.sum_of_list(trace, values)) is ABSENT:
        return numpy_calls.call_function(trace, np.sum, values, *arguments, **keywords)
    return total


def _mean(trace: Trace, values: Any, *arguments: Any, **keywords: Any) -> Any:
    if arguments or keywords or (total := numpy_calls.sum_of_list(trace, values)) is ABSENT:
        return numpy_calls.call_function(trace, np.mean, values, *arguments, **keywords)
    return trace.call(np.divide, total, length_of(trace, values))


def _is_scalar(trace: Trace, value: Any) -> bool:
    return type(value := trace.one(value)) is Symbol or (is_constant(value) and np.isscalar(value))


def _deque(trace: Trace, iterable: Any = (), maxlen: Any = None) -> Any:
    return _filled(deque(maxlen=numpy_calls.setting(trace, maxlen)), library.append_to, trace, iterable)


def _default_dict(trace: Trace, factory: Any) -> Any:
    if not isinstance(factory, type):
        raise Untraceable("it makes a defaultdict whose values come from a function")
    return trace.new(defaultdict(factory))


def _where(trace: Trace, condition: Any, *arms: Any) -> Any:
    return numpy_calls.call_function(trace, np.where, condition, *arms) if arms else trace.call(np.nonzero, condition)


STAND_INS: dict[Any, Callable[..., Any]] = {
    **numbers.MATH,
    **{kind: partial(numbers.as_kind, kind) for kind in NUMBER_KINDS},
    **{function: lambda trace, *x, f=function: operators.apply_operator(trace, f, *x) for function in UFUNC_OF},
    **{f: partial(_of_arrays, f) for f in (*numpy_calls.DATA_ARGUMENTS, *numpy_calls.JOINING)},
    **{f: numpy_calls.of_shape_and_type(f) for f in (np.zeros_like, np.ones_like, np.shape, np.ndim, np.size)},
    **{f: partial(_with_settings, f) for f in (np.zeros, np.ones, np.empty, np.arange, np.eye, np.linspace)},
    **{f: partial(_combinations, f) for f in (itertools.product, itertools.combinations, itertools.chain)},
    **dict.fromkeys((str, repr, format), _text),
    **dict.fromkeys((np.asarray, np.asanyarray, np.ascontiguousarray), partial(numpy_calls.make_array, copy=False)),
    **dict.fromkeys(SILENT, lambda trace, *_, **__: None),
    **{kind: partial(_dict, kind) for kind in (dict, OrderedDict)},
    np.array: numpy_calls.make_array,
    np.where: _where,
    np.sum: _sum,
    np.mean: _mean,
    copy.copy: copying.shallow_copy,
    copy.deepcopy: copying.deep_copy,
    np.empty_like: numpy_calls.of_shape_and_type(np.zeros_like),
    np.isscalar: _is_scalar,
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
    **{kind: partial(_set, kind) for kind in SETS},
    deque: _deque,
    defaultdict: _default_dict,
    slice: lambda trace, *ends: slice(*ends),
    list.append: lambda trace, target, value: insert_item(trace, target, None, value),
    isinstance: _is_instance,
    type: _type,
    getattr: attributes.attribute_or_default,
    hasattr: lambda trace, owner, name: number_of(~is_absent(attributes.read_attribute(trace, owner, name)), bool),
    setattr: attributes.write_attribute,
    callable: lambda trace, value: type(value := trace.one(value)) is attributes.Method or callable(value),
    print: _print,
    typing.cast: lambda trace, _, value: value,
    generators.is_known: is_plain,
}  # fmt: skip
"""Each takes the trace, and then what the function takes."""
WRITTEN_OUT = library.WRITTEN_OUT | {
    # This wrapper only warns, in its first few steps.
    PassiveEnvChecker.reset: gymnasium.Wrapper.reset,
    PassiveEnvChecker.step: gymnasium.Wrapper.step,
}


def _is_immutable(value: Any) -> bool:
    return is_constant(value) or (is_tuple(value) and all(map(_is_immutable, value)))


def _only_constant_items(trace: Trace, arguments: tuple[Any, ...]) -> bool:
    given = plain(trace, arguments)
    trace.budget.spend(sum(len(x) for x in given if type(x) is range) / 100)
    return all(all(map(_is_immutable, x)) if type(x) in (list, deque) else _is_immutable(x) for x in given)


def call_known(trace: Trace, function: Any, *arguments: Any, **keywords: Any) -> Any:
    """It is `ABSENT` if the function is in no table."""
    is_ufunc = type(function) is np.ufunc
    if is_ufunc or function in PURE:
        arguments, keywords = _with_output_by_name(function, arguments, keywords)
        if (out := keywords.pop("out", None)) is not None:
            where = keywords.pop("where", None) if is_ufunc else None
            return trace.call(library.write_result, function, out, where, *arguments, **keywords)
    if function in _TAKING_ANY_ORDER and "key" not in keywords and len(arguments) == 1 and type(arguments[0]) in SETS:
        arguments = (new_list(trace, trace.read(arguments[0])),)
    if function not in (zip, enumerate, list):
        arguments = tuple(_as_argument(trace, argument, function) for argument in arguments)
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
        return trace.call(WRITTEN_OUT[function], *arguments, **keywords)
    return ABSENT


def _with_output_by_name(
    function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """No call that is run for real may write to its arguments, so `out` must be found wherever it stands."""
    names = _parameter_names(function)
    given = dict(zip(names, arguments, strict=False)) | keywords
    if given.get("overwrite_input") or (function is np.nan_to_num and given.get("copy", True) is not True):
        raise Untraceable(f"it lets np.{function.__name__} overwrite its input")
    place = names.index("out") if "out" in names else len(arguments)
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


def construct(trace: Trace, kind: type, *arguments: Any, **keywords: Any) -> Any:
    """`kind(...)`, for a class that is in no table."""
    if isinstance(kind, EnumType) and len(arguments) == 1:
        members: list[Any] = list(kind)
        if type(value := trace.one(arguments[0])) is not Symbol:
            return attempt(trace, kind, value)
        chosen = pick([*members, ABSENT], place_among(trace, [member.value for member in members], value))
        return trace.present(chosen, f"no {kind.__name__} had that value")
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and kind.__new__.__module__.startswith("namedtuple_"):
        return attempt(trace, kind, *arguments, **keywords)
    if kind is SimpleNamespace:
        return trace.new_instance(kind, keywords)
    if kind.__new__ is not object.__new__ or hasattr(kind, "__del__") or type(kind).__call__ is not type.__call__:
        raise Untraceable(f"it makes a {kind.__name__}")
    initialise: Any = kind.__init__  # type: ignore[misc]
    if dataclasses.is_dataclass(kind) and initialise.__code__.co_filename.startswith("<"):
        return _construct_dataclass(trace, kind, arguments, keywords)
    trace.call(initialise, made := trace.new_instance(kind, {}), *arguments, **keywords)
    return made


def _construct_dataclass(trace: Trace, kind: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    fields = dataclasses.fields(kind)
    values = (
        dict(zip([field.name for field in fields if field.init and not field.kw_only], arguments, strict=False))
        | keywords
    )
    for field in fields:
        if field.name not in values and field.default is not dataclasses.MISSING:
            values[field.name] = field.default
        elif field.name not in values and field.default_factory is not dataclasses.MISSING:
            values[field.name] = trace.call(field.default_factory)
    made = trace.new_instance(kind, values)
    if hasattr(kind, "__post_init__"):
        trace.call(kind.__post_init__, made)
    return made
