"""Python's operators, on values of any type."""

import dataclasses
import operator
from collections import deque
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library
from toddle.tracing.known.source import method_of
from toddle.tracing.objects.arrays import cells_of, elements, merged_arrays, set_cells
from toddle.tracing.objects.containers import as_hashed, entries_of, entry, length_of, place_among, updated
from toddle.tracing.objects.cropped import call_on_cropped, in_place
from toddle.tracing.objects.iteration import Turns
from toddle.tracing.objects.lists import check_room, extend, fixed_values, new_list
from toddle.tracing.objects.long_arrays import converted
from toddle.tracing.objects.numpy_calls import call_ufunc, make_array, setting
from toddle.tracing.objects.plain import NotPlain, attempt, is_constant, is_plain, plain, run
from toddle.tracing.objects.scalars import COMPARISONS, UFUNC_OF, operate
from toddle.tracing.objects.tables import Row, Rows
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, SETS
from toddle.tracing.paths.merging import choose
from toddle.tracing.paths.trace import Trace, is_absent
from toddle.tracing.paths.values import (
    ABSENT,
    LOST,
    TEXT,
    Choice,
    Cropped,
    ForeignSequence,
    Items,
    Marker,
    Record,
    Symbol,
    is_number,
    is_tuple,
    kinds_of,
    lane_of,
    may_be_cropped,
    number_of,
    type_name,
)

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_NOT_THE_REAL_OBJECT = (Marker, Row, Rows, Turns)
_ONLY_EQUAL_TO_THEIR_LIKE = (tuple, list, deque, dict, set, Symbol, slice)


def truth(trace: Trace, value: Any) -> Lane:
    if is_number(value):
        return lane_of(value, BOOL)
    if type(value) is Choice and all(map(_has_plain_truth, value.options)):
        return choose([truth(trace, option) for option in value.options], value.index, BOOL)
    return lane_of(trace.deciding(lambda: _truth_of_object(trace, trace.one(value))), BOOL)


def _has_plain_truth(value: Any) -> bool:
    """Tell whether finding the value's truth runs no code, and so needs no branch."""
    if type(value) is Record:
        return not (hasattr(value.form[0], "__bool__") or hasattr(value.form[0], "__len__"))
    return is_number(value) or is_constant(value)


def _truth_of_object(trace: Trace, value: Any) -> Any:
    if is_number(value):
        return number_of(lane_of(value, BOOL), bool)
    if type(value) is np.ndarray:
        trace.require(value.size == 1, "it asked for the truth of a whole array")
        return number_of(elements(trace, value).item().astype(BOOL), bool)
    if type(value) in SEQUENCES + MAPPINGS or isinstance(value, tuple | ForeignSequence) or method_of(value, "__len__"):
        return trace.call(method, value) if (method := method_of(value, "__bool__")) else length_of(trace, value)
    if method := method_of(value, "__bool__"):
        return trace.call(method, value)
    has_own_truth = hasattr(type(value), "__len__") or hasattr(type(value), "__bool__")
    if not is_constant(value) and (has_own_truth or type(value) in _NOT_THE_REAL_OBJECT):
        raise Untraceable(f"it asks for the truth of {type_name(value)}")
    return bool(value) if is_constant(value) else True


def negated(trace: Trace, value: Any) -> Any:
    return number_of(~truth(trace, value), bool)


def apply_operator(trace: Trace, function: Callable[..., Any], *operands: Any) -> Any:
    if any(map(may_be_cropped, operands)) and (result := call_on_cropped(trace, function, *operands)) is not ABSENT:
        return result
    values = [trace.one(merged_arrays(trace, operand)) for operand in operands]
    if all(map(is_constant, values)):
        return attempt(trace, function, *values)
    values = [int(value) if isinstance(value, Enum) and isinstance(value, int) else value for value in values]
    if all(map(is_number, values)):
        return operate(trace, function, *values)
    if _is_for_numpy(function, values):
        try:
            return run(trace, function, *values)
        except NotPlain:
            if function is operator.pow and type(values[1]) is int and values[1] == 2:
                return call_ufunc(trace, np.square, values[0])  # NumPy does so too, which gives truths another type.
            return call_ufunc(trace, UFUNC_OF[function], *values)
    name = function.__name__.strip("_")
    if method := method_of(values[0], f"__{name}__"):
        return trace.call(method, *values)
    if len(values) == 2 and (method := method_of(values[1], f"__{_MIRRORED.get(name, f'r{name}')}__")):
        return trace.call(method, *values[::-1])
    if function is operator.ne:
        return negated(trace, apply_operator(trace, operator.eq, *values))
    if function is operator.eq:
        return _equal(trace, *values)
    if any(value is TEXT or type(value) is str for value in values) and function in (operator.add, operator.mod):
        return attempt(trace, function, *plain(trace, tuple(values))) if is_plain(trace, tuple(values)) else TEXT
    if any(value is None for value in values):
        trace.fail("it computed with None")
    return _of_containers(trace, function, *values)


def _is_for_numpy(function: Callable[..., Any], values: list[Any]) -> bool:
    if not all(is_number(value) or type(value) in (np.ndarray, list) or is_tuple(value) for value in values):
        return False
    if any(type(value) is np.ndarray for value in values):
        return True
    # A list times one of NumPy's numbers is repeated, and other operators take the list for an array.
    kinds = [kind for value in values if is_number(value) for kind in kinds_of(value)]
    return function is not operator.mul and any(issubclass(kind, np.generic) for kind in kinds)


def _family(value: Any) -> Any:
    return (
        tuple if is_tuple(value) else dict if type(value) in MAPPINGS else set if type(value) in SETS else type(value)
    )


def _has_simple_equality(value: Any) -> bool:
    """Tell whether the value differs from every value of another family."""
    if type(value) in _NOT_THE_REAL_OBJECT:
        return False
    by_identity = type(value).__eq__ is object.__eq__ or dataclasses.is_dataclass(value)
    return by_identity or is_constant(value) or _family(value) in _ONLY_EQUAL_TO_THEIR_LIKE


def _equal(trace: Trace, a: Any, b: Any) -> Any:
    if (equal := equal_numbers(trace, a, b)) is not None:
        return number_of(equal, bool)
    if is_plain(trace, (a, b)):
        return run(trace, operator.eq, a, b)
    if _family(a) is _family(b) and _family(a) in (tuple, list, deque):
        return trace.call(library.equal_items, a, b)
    if type(a) is type(b) and dataclasses.is_dataclass(a) and a.__dataclass_params__.eq:  # type: ignore[union-attr]
        fields = [field.name for field in dataclasses.fields(a) if field.compare]
        return trace.call(library.equal_items, *(tuple(trace.read(x, name) for name in fields) for x in (a, b)))
    if _family(a) is _family(b) is set:
        return number_of(_is_subset(trace, a, b) & _is_subset(trace, b, a), bool)
    alike = _family(a) is _family(b)
    if not (_has_simple_equality(a) and _has_simple_equality(b)) or (alike and _family(a) in (dict, slice)):
        raise Untraceable(f"it compares {type_name(a)} with {type_name(b)}")
    return alike and identical(trace, a, b)


def _is_subset(trace: Trace, part: Any, whole: Any) -> Lane:
    return truth(trace, trace.call(library.all_in, new_list(trace, trace.read(part)), whole))


def _of_containers(trace: Trace, function: Callable[..., Any], *values: Any) -> Any:
    families = [_family(value) for value in values]
    if families in ([tuple, tuple], [list, list]):
        if function in COMPARISONS:
            ordered = values if function in (operator.lt, operator.le) else values[::-1]
            or_equal = function in (operator.le, operator.ge)
            if (precedes := precede_numbers(trace, ordered[0], ordered[1], or_equal)) is not None:
                return number_of(precedes, bool)
            return trace.call(library.precedes, *ordered, or_equal)
        if function is operator.add and families[0] is tuple:
            return (*values[0], *values[1])
        if function is operator.add:
            # A copy of a list in memory would take all its room, and not only its items.
            is_short = type(trace.read(values[0])) is Items
            joined = new_list(trace, trace.read(values[0]) if is_short else [])
            for part in values[is_short:]:
                extend(trace, joined, part)
            return joined
    if function is operator.mul and (place := next((i for i, x in enumerate(families) if x in (tuple, list)), -1)) >= 0:
        repeated = attempt(trace, operator.mul, fixed_values(trace, values[place]), setting(trace, values[1 - place]))
        return repeated if families[place] is tuple else new_list(trace, repeated)
    if function is operator.or_ and families == [dict, dict]:
        return trace.new({}, updated(*map(trace.read, values)))
    if set(families) == {set} and is_plain(trace, values):
        return run(trace, function, *values)
    if families == [set, set] and function in (operator.le, operator.ge):
        return number_of(_is_subset(trace, *(values if function is operator.le else values[::-1])), bool)
    if families == [set, set] and function is operator.and_:
        members = new_list(trace, trace.read(values[0]))
        return trace.call(type(values[0]), trace.call(library.members_in, members, values[1]))
    raise Untraceable(f"it applies `{function.__name__}` to {' and '.join(map(type_name, values))}")


def apply_in_place(trace: Trace, function: Callable[..., Any], target: Any, value: Any) -> Any:
    """Do `target += value` or its like, and return what the target's name is then bound to."""
    target = trace.one_or_cropped(target)
    if type(target) is Cropped:
        value = trace.one(merged_arrays(trace, value))
        if (part := in_place(trace, function, target, value)) is not None:
            apply_in_place(trace, function, part, value)
            return target
    if type(target := trace.one(target)) is np.ndarray:
        value = trace.one(value) if may_be_cropped(value) else value
        result = make_array(trace, apply_operator(trace, function, target, value), copy=False)
        fits = np.can_cast(result.dtype, target.dtype, "same_kind") and result.shape == target.shape
        trace.require(fits, "a result did not fit the array that took it in place")
        set_cells(trace, target, slice(None), converted(trace, cells_of(trace, result), target.dtype))
    elif type(target) in (list, deque) and function is operator.add:
        extend(trace, target, value)
    elif type(target) in MAPPINGS and function is operator.or_:
        trace.write(target, CONTENTS, updated(trace.read(target), entries_of(trace, value)))
    elif type(target) in (list, deque, set):
        trace.write(target, CONTENTS, trace.read(apply_operator(trace, function, target, value)))
    elif method := method_of(target, f"__i{function.__name__.strip('_')}__"):
        return trace.call(method, target, value)
    else:
        return apply_operator(trace, function, target, value)
    return target


def identical(trace: Trace, a: Any, b: Any) -> Any:
    """Return `a is b`."""
    if type(a) is Choice and b is None:
        return number_of(choose([option is None for option in a.options], a.index, BOOL), bool)
    if type(a) is Cropped and b is None:
        return False
    a, b = trace.one(a), trace.one(b)
    if is_number(a) and is_number(b) and (type(a) is Symbol or type(b) is Symbol):
        if not kinds_of(a) & kinds_of(b):
            return False
        if kinds_of(a) == kinds_of(b) and kinds_of(a) <= {bool, np.bool_} and len(kinds_of(a)) == 1:
            return number_of(lane_of(a) == lane_of(b), bool)
        raise Untraceable("it compares numbers with `is`. Use `==`")
    if a is LOST and b is LOST:
        raise Untraceable(f"it uses {type_name(a)}")
    if a is not b and (same := trace.are_one_record(a, b)) is not None:
        return number_of(same, bool)
    return a is b


def contains(trace: Trace, container: Any, item: Any) -> Any:
    """Return `item in container`."""
    if type(container) is Choice and all(type(option) in (list, tuple) for option in container.options):
        return trace.call(library.contains, container, item)
    container, item = trace.one(container), trace.one(item)
    if type(container) in MAPPINGS:
        return number_of(~is_absent(entry(trace, container, item)), bool)
    if method := method_of(container, "__contains__"):
        return trace.call(bool, trace.call(method, container, item))
    if is_plain(trace, (container, item)):
        return run(trace, operator.contains, container, item)
    if type(container) in SETS:
        item = as_hashed(trace, item)
    if type(container) is np.ndarray:
        return trace.call(bool, trace.call(np.any, trace.call(operator.eq, container, item)))
    if is_plain(trace, container) and not isinstance(container, str | bytes):
        keys = attempt(trace, list, plain(trace, container))
        return number_of(place_among(trace, keys, item) < len(keys), bool)
    is_short = type(container) in SEQUENCES and type(trace.read(container)) is Items
    if is_short and (found := is_among(trace, item, trace.read(container))) is not None:
        return number_of(found, bool)
    members = new_list(trace, trace.read(container)) if type(container) in SETS else container
    return trace.call(library.contains, members, item)


def _pairs(trace: Trace, a: Any, b: Any) -> list[tuple[Any, Any]] | None:
    if is_number(a) and is_number(b):
        return [(a, b)]
    if type(a) is type(b) is list and all(type(x) is Items and type(x.length) is int for x in map(trace.read, (a, b))):
        a, b = fixed_values(trace, a), fixed_values(trace, b)
    if is_tuple(a) and is_tuple(b) and len(a) == len(b) and all(map(is_number, (*a, *b))):
        return list(zip(a, b, strict=True))
    return None


def equal_numbers(trace: Trace, a: Any, b: Any) -> Lane | None:
    if (pairs := _pairs(trace, a, b)) is None:
        return None
    trace.budget.spend(2 * len(pairs))
    equal = lane(True, BOOL)
    for pair in pairs:
        equal &= lane_of(operate(trace, operator.eq, *pair))
    return equal


def precede_numbers(trace: Trace, a: Any, b: Any, or_equal: bool) -> Lane | None:
    if (pairs := _pairs(trace, a, b)) is None:
        return None
    trace.budget.spend(4 * len(pairs))
    precedes = lane(or_equal, BOOL)
    for pair in reversed(pairs):
        less, equal = (lane_of(operate(trace, function, *pair)) for function in (operator.lt, operator.eq))
        precedes = less | (equal & precedes)
    return precedes


def is_among(trace: Trace, wanted: Any, items: Items) -> Lane | None:
    found, length = lane(False, BOOL), lane_of(items.length, INT64)
    for place, item in enumerate(items.values):
        if (equal := equal_numbers(trace, item, wanted)) is None:
            return None
        found |= equal & (length > place)
    check_room(trace, items)
    return found
