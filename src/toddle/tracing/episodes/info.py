"""The numbers in the `info` of a reset or a step, as lane values."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes.arrays import objects
from toddle.lanes.operations import BOOL, FLOAT32, INT32
from toddle.lanes.values import Lane, lane, select
from toddle.tasks.interface import InfoEntry, KeyPath
from toddle.tracing.objects.arrays import elements
from toddle.tracing.objects.containers import entries_of
from toddle.tracing.paths.merging import choose, pick
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    ABSENT,
    NUMBER_KINDS,
    TRUTH_KINDS,
    Choice,
    Entries,
    is_number,
    kinds_of,
    lane_of,
)

_LARGEST_ARRAY = 1000


def metrics_in(trace: Trace, info: Any) -> dict[str, Lane]:
    """As on the gym engine, a flag that is missing was not raised, and any other missing number is NaN."""
    metrics = {}
    if not all(isinstance(option, dict) for option in _options(info)[0]):
        return {}
    for name, value in entries_of(trace, info).items():
        options, index = _options(value)
        if numbers := [option for option in options if is_number(option)]:
            missing = 0.0 if any(kinds_of(number) & TRUTH_KINDS for number in numbers) else math.nan
            each = [lane_of(option, FLOAT32) if is_number(option) else missing for option in options]
            metrics[str(name)] = choose(each, index, FLOAT32)
    return metrics


class Reading(NamedTuple):
    """What a reset or a step puts under one key."""

    is_there: Lane
    numbers: np.ndarray
    """They are lane values of one type, which are 0 where the key is missing."""


Readings = dict[KeyPath, Reading | None]
"""None stands for an entry that is not always a number or an array of one shape."""


def readings_in(trace: Trace, value: Any, path: KeyPath = ()) -> Readings:
    options, index = _options(value)
    given = [option for option in options if option is not ABSENT and option is not None]
    if given and all(isinstance(option, dict) for option in given):
        entries = pick([entries_of(trace, x) if isinstance(x, dict) else Entries() for x in options], index)
        return {at: x for key, part in entries.items() for at, x in readings_in(trace, part, (*path, key)).items()}
    arrays = [_numbers(trace, option) for option in options]
    found = [array for array in arrays if array is not None]
    if len(found) < len(given) or len({array.shape for array in found}) != 1:
        return {path: None} if given else {}
    dtype, shape = _type_of(found), found[0].shape
    columns = zip(*(np.zeros(shape).flat if array is None else array.flat for array in arrays), strict=True)
    numbers = objects([choose(column, index, dtype) for column in columns]).reshape(shape)
    return {path: Reading(choose([array is not None for array in arrays], index, BOOL), numbers)}


class WholeInfo(NamedTuple):
    entries: tuple[InfoEntry, ...]
    left_out: tuple[KeyPath, ...]
    in_reset: list[Lane]
    in_step: list[Lane]
    """These two have the columns of all entries."""


def whole_info(reset: Readings, step: Readings, *is_fresh: Callable[[Lane], bool]) -> WholeInfo:
    """Give the reset and the step the same columns. Each has a test that a value owes nothing to earlier episodes."""
    entries, left_out, columns = [], [], (list[Lane](), list[Lane]())
    for path in step | reset:
        own = {side: readings[path] for side, readings in enumerate((reset, step)) if path in readings}
        kept = {side: x for side, x in own.items() if x and all(map(is_fresh[side], [x.is_there, *x.numbers.flat]))}
        if len(kept) < len(own) or len(shapes := {reading.numbers.shape for reading in kept.values()}) > 1:
            left_out.append(path)
            continue
        entries.append(entry := InfoEntry(path, _type_of([x.numbers for x in kept.values()]), *shapes))
        for side, found in enumerate(columns):
            is_there, numbers = kept.get(side) or Reading(lane(False, BOOL), np.zeros(entry.shape))
            found += [is_there, *(select(is_there, lane(x, entry.dtype), lane(0, entry.dtype)) for x in numbers.flat)]
    return WholeInfo(tuple(entries), tuple(left_out), *columns)


def _options(value: Any) -> tuple[list[Any], Lane]:
    return (value.options, value.index) if type(value) is Choice else ([value], lane(0, INT32))


def _numbers(trace: Trace, value: Any) -> np.ndarray | None:
    if is_number(value):
        return objects(lane_of(value))
    is_array = type(value) is np.ndarray and value.dtype.type in NUMBER_KINDS and value.size <= _LARGEST_ARRAY
    return elements(trace, value) if is_array else None


def _type_of(arrays: list[np.ndarray]) -> np.dtype:
    return reduce(np.promote_types, [number.type for array in arrays for number in array.flat], BOOL)
