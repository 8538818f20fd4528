"""Quick comparisons of tuples of numbers, such as a grid's cells. Each gives None for any other value."""

import operator
from typing import Any

from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.lists import check_room
from toddle.tracing.scalars import operate
from toddle.tracing.trace import Trace
from toddle.tracing.values import Items, is_number, is_tuple, lane_of


def _pairs(a: Any, b: Any) -> list[tuple[Any, Any]] | None:
    if is_number(a) and is_number(b):
        return [(a, b)]
    if is_tuple(a) and is_tuple(b) and len(a) == len(b) and all(map(is_number, (*a, *b))):
        return list(zip(a, b, strict=True))
    return None


def equal_numbers(trace: Trace, a: Any, b: Any) -> Lane | None:
    if (pairs := _pairs(a, b)) is None:
        return None
    trace.budget.spend(2 * len(pairs))
    equal = lane(True, BOOL)
    for pair in pairs:
        equal &= lane_of(operate(trace, operator.eq, *pair))
    return equal


def precede_numbers(trace: Trace, a: Any, b: Any, or_equal: bool) -> Lane | None:
    if (pairs := _pairs(a, b)) is None:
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
