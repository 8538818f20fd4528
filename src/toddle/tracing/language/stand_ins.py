"""Stand-ins for builtins and library functions. Each takes the trace, and then what the real function takes."""

import itertools
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library, texts
from toddle.tracing.known.generators import stand_in_for
from toddle.tracing.objects import iteration, numpy_calls, tables
from toddle.tracing.objects.arrays import merged_arrays
from toddle.tracing.objects.attributes import own_location
from toddle.tracing.objects.containers import entries_of, length_of, updated, write_item
from toddle.tracing.objects.lists import fixed_values, new_list
from toddle.tracing.objects.plain import attempt, is_constant, is_plain, plain, run
from toddle.tracing.objects.tables import Rows
from toddle.tracing.paths.heap import MAPPINGS
from toddle.tracing.paths.trace import Trace, is_absent
from toddle.tracing.paths.values import (
    ABSENT,
    LOST,
    TEXT,
    Entries,
    Items,
    Marker,
    Symbol,
    is_tuple,
    number_of,
    type_name,
)


def print_nothing(trace: Trace, *_: Any, file: Any = None, **__: Any) -> None:
    if not any(file is terminal for terminal in (None, sys.stdout, sys.stderr)):
        raise Untraceable("it writes to a file")


def is_instance(trace: Trace, value: Any, classes: Any) -> bool:
    value, classes = trace.one(value), plain(trace, classes) if is_tuple(classes) else classes
    kinds = value.kinds if type(value) is Symbol else [str if value is TEXT else type_of(trace, value)]
    if len(answers := {attempt(trace, issubclass, kind, classes) for kind in kinds}) > 1:
        raise Untraceable("it asks for the type of a number that has no one type")
    return answers.pop()


def type_of(trace: Trace, value: Any) -> type:
    value = trace.one(value)
    if (
        type(value) in (tables.Row, Rows, Marker, iteration.Turns)
        or id(value) in trace.iterators
        or (type(value) is Symbol and len(value.kinds) > 1)
    ):
        raise Untraceable(f"it asks for the type of {type_name(value)}, which has no one type")
    if type(value) is Symbol:
        return next(iter(value.kinds))
    return getattr(type(value), "stands_for", getattr(type(value), "imitates", type(value)))


def has_own(trace: Trace, instance: Any, name: Any) -> Any:
    return number_of(~is_absent(trace.read(*own_location(trace, instance, name))), bool)


def read_own(trace: Trace, instance: Any, name: Any) -> Any:
    return trace.present(stand_in_for(trace.read(*own_location(trace, instance, name))), "a key was missing")


def write_own(trace: Trace, instance: Any, name: Any, value: Any) -> None:
    trace.write(*own_location(trace, instance, name), value)


def new_dict(kind: type, trace: Trace, source: Any = (), **keywords: Any) -> dict[Any, Any]:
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


def new_set(kind: type, trace: Trace, items: Any = ()) -> Any:
    if is_plain(trace, items):
        return trace.new(attempt(trace, kind, attempt(trace, list, plain(trace, items))))
    return _filled(kind(), library.Sequences.add, trace, items)


def unread_text(trace: Trace, *_: Any) -> Any:
    return TEXT


def with_settings(function: Callable[..., Any], trace: Trace, *arguments: Any, **keywords: Any) -> Any:
    named = {name: numpy_calls.setting(trace, value) for name, value in keywords.items()}
    return run(trace, function, *(numpy_calls.setting(trace, value) for value in arguments), **named)


def combinations(function: Callable[..., Any], trace: Trace, *arguments: Any, **keywords: Any) -> list[Any]:
    given = [value if type(value) is int else fixed_values(trace, trace.call(list, value)) for value in arguments]
    found = list(itertools.islice(attempt(trace, function, *given, **keywords), int(trace.budget.work) + 1))
    trace.budget.spend(len(found))
    return new_list(trace, found)


def of_arrays(function: Callable[..., Any], trace: Trace, *arguments: Any, **keywords: Any) -> Any:
    if function in numpy_calls.JOINING and _holds_texts(trace, arguments[0]):
        return trace.call(texts.joined, function, *arguments, **keywords)
    return numpy_calls.call_function(trace, function, *arguments, **keywords)


def _holds_texts(trace: Trace, arrays: Any) -> bool:
    return type(arrays) is texts.Texts or any(type(part) is texts.Texts for part in fixed_values(trace, arrays))


def padded(trace: Trace, array: Any, pad_width: Any, *arguments: Any, **keywords: Any) -> Any:
    """Each shape of the array, and each width, is compiled apart."""

    def settled(widths: Any) -> Any:
        if type(widths := trace.one(widths)) is list or is_tuple(widths):
            return tuple(map(settled, fixed_values(trace, widths)))
        return numpy_calls.setting(trace, widths)

    return trace.call(library.pad, trace.one(merged_arrays(trace, array)), settled(pad_width), *arguments, **keywords)


def next_item(trace: Trace, iterator: Any, *default: Any) -> Any:
    """A cycle, as of an animation's frames, hides its place. Its items may be kept, but not used."""
    if type(trace.one(iterator)) is not itertools.cycle:
        raise Untraceable("it calls next")
    return LOST


def array_sum(trace: Trace, values: Any, *arguments: Any, **keywords: Any) -> Any:
    if arguments or keywords or (total := numpy_calls.sum_of_list(trace, values)) is ABSENT:
        return numpy_calls.call_function(trace, np.sum, values, *arguments, **keywords)
    return total


def array_mean(trace: Trace, values: Any, *arguments: Any, **keywords: Any) -> Any:
    if arguments or keywords or (total := numpy_calls.sum_of_list(trace, values)) is ABSENT:
        return trace.call(library.mean, values, *arguments, **keywords)
    return trace.call(np.divide, total, length_of(trace, values))


def is_scalar(trace: Trace, value: Any) -> bool:
    return type(value := trace.one(value)) is Symbol or (is_constant(value) and np.isscalar(value))


def new_deque(trace: Trace, iterable: Any = (), maxlen: Any = None) -> Any:
    return _filled(deque(maxlen=numpy_calls.setting(trace, maxlen)), library.append_to, trace, iterable)


def new_default_dict(trace: Trace, factory: Any, *arguments: Any, **keywords: Any) -> Any:
    if not isinstance(factory, type):
        raise Untraceable("it makes a defaultdict whose values come from a function")
    return trace.new(defaultdict(factory), trace.read(trace.call(dict, *arguments, **keywords)))


def where(trace: Trace, condition: Any, *arms: Any) -> Any:
    return numpy_calls.call_function(trace, np.where, condition, *arms) if arms else trace.call(np.nonzero, condition)
