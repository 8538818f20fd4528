"""`copy.copy` and `copy.deepcopy`."""

from typing import Any

import numpy as np

from toddle.tracing.copies import empty_like, form_of
from toddle.tracing.errors import Untraceable
from toddle.tracing.heap import CONTENTS, MAPPINGS, SEQUENCES
from toddle.tracing.merging import pick
from toddle.tracing.numpy_calls import make_array
from toddle.tracing.plain import is_constant
from toddle.tracing.trace import Trace
from toddle.tracing.values import Choice, Entries, Items, Marker, Symbol, is_tuple, same_tuple, type_name

_OWN_WAYS_TO_COPY = ("__copy__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


def shallow_copy(trace: Trace, value: Any) -> Any:
    kind = type(value := trace.one(value))
    if kind in (Symbol, Marker) or is_constant(value) or is_tuple(value):
        return value
    if kind is np.ndarray:
        return make_array(trace, value)
    if (form := form_of(value)) and kind in SEQUENCES + MAPPINGS:
        return trace.new(empty_like(form), trace.read(value))
    # A copy of a generator would repeat its numbers.
    is_generator = hasattr(kind, "stands_for")
    if (
        not form
        or is_generator
        or any(getattr(kind, name, None) is not getattr(object, name, None) for name in _OWN_WAYS_TO_COPY)
    ):
        raise Untraceable(f"it copies {type_name(value)}")
    return trace.new_instance(kind, trace.attributes(value))


def deep_copy(trace: Trace, value: Any) -> Any:
    copies: dict[int, Any] = {}

    def copy(part: Any) -> Any:
        trace.budget.spend(1)
        if type(part) is Choice:
            return pick([copy(option) for option in part.options], part.index)
        if type(part) is Items:
            return Items(tuple(map(copy, part.values)), part.length)
        if type(part) is Entries:
            return part.mapped(copy)
        if is_tuple(part):
            return same_tuple(part, map(copy, part))
        # An object that is held twice is copied once.
        if id(part) not in copies:
            made = copies[id(part)] = shallow_copy(trace, part)
            if type(made) in SEQUENCES + MAPPINGS:
                trace.write(made, CONTENTS, copy(trace.read(made)))
            elif made is not part and type(made) is not np.ndarray:
                for name, held in trace.attributes(made).items():
                    trace.write(made, name, copy(held))
        return copies[id(part)]

    return copy(value)
