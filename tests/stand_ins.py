"""An expression traced on symbolic numbers, beside Python's own results of it for many inputs.

| Names | What they are |
|---|---|
| `x`, `y`, `z`; `n`, `j`; `p` | Python's floats; ints; a truth |
| `k` | An int from 0 to 3 |
| `a`, `b`; `c` | Numbers of the kind under test; of another kind |
| `v`, `w`; `u` | Arrays of three numbers of that kind; of the other kind |
| `m`, `long`, `big` | Arrays of that kind, whose shapes are (2, 3), (20,) and (3, 10, 9) |
"""

import math
import re
import warnings
from collections import deque
from functools import cache

import numpy as np
from small_envs import small_module

from toddle.lanes.graph import Graph
from toddle.lanes.interpreter import interpret
from toddle.lanes.operations import FLOAT64, UINT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.tracing.language.interpreter import Interpreter
from toddle.tracing.objects.arrays import elements, new_array
from toddle.tracing.objects.lists import check_room, contents
from toddle.tracing.paths.budget import Budget
from toddle.tracing.paths.trace import TYPES_MATTER, PathEnded, TypesNeeded
from toddle.tracing.paths.values import Choice, Cropped, Items, Symbol

KINDS = [float, int, bool, *(np.dtype(code).type for code in "dflBbhHiIL?")]
IMPORTS = """
import copy, itertools, math, operator, typing
from collections import OrderedDict, defaultdict, deque
from types import SimpleNamespace
import numpy as np
"""
_OF_ONE_KIND = {"x": float, "y": float, "z": float, "n": int, "j": int, "k": int, "p": bool}
_SHAPES = {"a": (), "b": (), "c": (), "v": (3,), "w": (3,), "u": (3,), "m": (2, 3), "long": (20,), "big": (3, 10, 9)}
_EDGES = [0.0, -0.0, math.nan, math.nan, math.inf, -math.inf] * 2
_EDGES += [0.5, -0.5, 1.5, 2.5, 1, -1, 2, 2.675, 255.5, -0.04, 1000, 1e17, 1e300]


def names_in(source):
    return sorted(set(re.findall(r"(?<![\w.'])\w+", source)) & {*_OF_ONE_KIND, *_SHAPES})


def _numbers(random, kind, shape, largest_int):
    """A quarter of the lanes have small round numbers with ties, a quarter any, and half edge cases too."""
    dtype, quarter = np.dtype(kind), 4 * np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1)) // shape[0]
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if dtype.kind == "f":
        small, usual, edges = random.integers(-5, 12, shape) / 10, random.normal(0, 3, shape), np.array(_EDGES)
    else:
        small, usual = random.integers(0, 4, shape).astype(dtype), random.integers(-12, 70, shape).astype(dtype)
        low, high = (-largest_int, largest_int) if kind is int else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        edges = np.array([low, low + 1, high, high - 1, high // 2 + 1, 0, 1, max(low, -1)], dtype)
    at_edge = (quarter >= 2) & (random.random(shape) < 0.7 / math.sqrt(math.prod(shape[1:])))
    return np.where(at_edge, random.choice(edges, shape), np.where(quarter == 0, small, usual)).astype(dtype)


@cache
def _function(source, names, module):
    lines = source.split("; ")
    body = "\n    ".join([*lines[:-1], f"return {lines[-1]}"])
    return small_module(f"{IMPORTS}{module}\ndef call({', '.join(names)}):\n    {body}").call


class Comparison:
    """`source` is statements apart by `; `, and then an expression. Raises `Untraceable` if the tracer refuses it."""

    def __init__(self, source, kind=float, other=float, lanes=32, run=interpret, given=None, module=""):
        """`given` has the numbers of any inputs that are not to be drawn at random."""
        names, random, self.lanes = names_in(source), np.random.default_rng(0), lanes
        self._call = _function(source, tuple(names), module)
        self._kinds = [_OF_ONE_KIND.get(name, other if name in "cu" else kind) for name in names]
        # Python would take for ever over a large power.
        largest = 64 if re.search(r"\*\* [a-z]|pow|shift|<<", source) else 2**52
        with np.errstate(all="ignore"):
            drawn = [
                _numbers(random, own, (lanes, *_SHAPES.get(x, ())), largest)
                for x, own in zip(names, self._kinds, strict=True)
            ]
        given = {"k": random.integers(4, size=lanes)} | (given or {})
        self._inputs = [
            np.resize(given[x], own.shape).astype(own.dtype) if x in given else own
            for x, own in zip(names, drawn, strict=True)
        ]
        self._run, limits = run, {}
        while short := self._trace(limits):
            limits |= {event: 2 * limits.get(event, 4) for event in short}
            assert max(limits.values()) <= 512, short

    def _trace(self, limits):
        """Gives the limits that were too low."""
        with Graph(FLOAT64).recording() as graph:
            trace, inputs, arguments = Interpreter(limits, Budget(10**6), lane(0, UINT64), lane(0, UINT64)), [], []
            for numbers, kind in zip(self._inputs, self._kinds, strict=True):
                own = [Lane(graph.input(numbers.dtype)) for _ in range(numbers[0].size)]
                inputs += [value.node for value in own]
                cells = np.fromiter(own, object).reshape(numbers.shape[1:])
                arguments.append(
                    new_array(trace, cells, numbers.dtype) if cells.ndim else Symbol(own[0], frozenset([kind]))
                )
            self._outputs = []
            try:
                self._read = self._reader(trace, trace.call(self._call, *arguments))
            except PathEnded:
                self._read = None
            except TypesNeeded:
                return {TYPES_MATTER}
            events = [
                (event, self._output(where))
                for event, each in trace.events.items()
                if event.kind != "branch"
                for where in each
            ]
            self.program = Program.closed(graph, inputs, [value.node for value in self._outputs])
        columns = [column for numbers in self._inputs for column in numbers.reshape(self.lanes, -1).T]
        self._values = self._run(self.program, columns, self.lanes)
        self._errors = {
            i: event.what
            for event, place in events
            if event.kind == "error"
            for i in np.flatnonzero(self._values[place])
        }
        return {
            event
            for event, place in events
            if event.kind == "limit" and set(np.flatnonzero(self._values[place])) - set(self._errors)
        }

    def _output(self, value):
        self._outputs.append(value)
        return len(self._outputs) - 1

    def _reader(self, trace, value):
        """A function that gives the value in one lane. A number comes with the types that it may have."""
        if type(value) is Symbol:
            place = self._output(value.lane)
            return lambda i: Symbol(self._values[place][i], value.kinds)
        if type(value) is np.ndarray:
            places = [self._output(x) for x in elements(trace, value).flat]
            return lambda i: np.array([self._values[place][i] for place in places], value.dtype).reshape(value.shape)
        if type(value) is Cropped:
            whole, places = self._reader(trace, value.whole), list(map(self._output, value.lengths))
            return lambda i: whole(i)[tuple(slice(self._values[place][i]) for place in places)]
        if type(value) is Choice:
            place, options = self._output(value.index), [self._reader(trace, option) for option in value.options]
            return lambda i: options[self._values[place][i]](i)
        if isinstance(value, dict):
            items = self._reader(trace, tuple(trace.read(value).items()))
            return lambda i: type(value)(items(i))
        if isinstance(value, list | deque | tuple):
            values, length = (value, len(value)) if type(value) is tuple else contents(trace, value)
            check_room(trace, Items(values, length))
            parts, place = (
                [self._reader(trace, x) for x in values],
                self._output(lane(getattr(length, "lane", length), int)),
            )
            return lambda i: type(value)(part(i) for part in parts[: self._values[place][i]])
        return lambda i: value

    def differences(self, ulps=0, stops=(), signed_zeros=True):
        """`stops` has parts of the messages with which compiled code may stop where the real function goes on."""
        self.agreed = 0
        for i in range(self.lanes):
            arguments = [
                x[i].copy() if x.ndim > 1 else kind(x[i]) for x, kind in zip(self._inputs, self._kinds, strict=True)
            ]
            try:
                with warnings.catch_warnings(action="ignore"):
                    real = self._call(*arguments)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                real = error
            if i in self._errors:
                if not (
                    isinstance(real, Exception) or _is_beyond_lanes(real) or any(x in self._errors[i] for x in stops)
                ):
                    yield f"{arguments} gave {real!r}, but compiled code says that {self._errors[i]}"
            elif _same(found := self._read(i), real, ulps, signed_zeros):
                self.agreed += 1
            else:
                yield f"{arguments} gave {real!r}, not {_shown(found)!r}"


def _shown(value):
    if isinstance(value, list | tuple):
        return [_shown(part) for part in value]
    return (value.lane, *value.kinds) if type(value) is Symbol else value


def _is_beyond_lanes(real):
    return isinstance(real, complex) or (type(real) is int and abs(real) >= 2**63)


def _same(found, real, *leeway):
    if type(found) is Symbol:
        # A number that may be whole or a float is held as a float.
        held = float(real) if type(real) in found.kinds and found.lane.dtype == float else real
        return type(real) in found.kinds and _same_numbers(found.lane, held, *leeway)
    if type(found) is not type(real):
        return False
    if isinstance(real, np.ndarray | np.floating | float):
        return (
            np.shape(found) == np.shape(real)
            and np.result_type(found) == np.result_type(real)
            and _same_numbers(found, real, *leeway)
        )
    if isinstance(real, dict):
        found, real = list(found.items()), list(real.items())
    if isinstance(real, list | tuple | deque):
        return len(found) == len(real) and all(_same(x, y, *leeway) for x, y in zip(found, real, strict=True))
    return found == real


def _same_numbers(found, real, ulps, signed_zeros):
    found, real = np.asarray(found), np.asarray(real)
    if real.dtype.kind != "f":
        return found.tolist() == real.tolist()
    if found.tobytes() == real.tobytes():
        return True
    with np.errstate(all="ignore"):
        equal = (found == real) & ((np.signbit(found) == np.signbit(real)) | (not signed_zeros))
        near = (found != real) & (abs(found - real) <= ulps * abs(np.spacing(real)))
    return bool(np.all(equal | near | (np.isnan(found) & np.isnan(real))))
