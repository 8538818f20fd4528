"""Every entry in the tables of known functions, against the real function, on arguments that depend on the state."""

import builtins
import re

import numpy as np
import pytest
from small_envs import small_module

from toddle.lanes.arrays import UFUNCS
from toddle.lanes.graph import Graph, current_graph
from toddle.lanes.interpreter import interpret
from toddle.lanes.operations import FLOAT64, INT64, UINT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.tracing import calls, generators, library, methods
from toddle.tracing.arrays import elements
from toddle.tracing.budget import Budget
from toddle.tracing.interpreter import Interpreter
from toddle.tracing.numbers import MATH
from toddle.tracing.scalars import UFUNC_OF
from toddle.tracing.values import NUMBER_KINDS, Choice, Symbol

STATES = [(0.3, -1.7, 2), (0.75, 2.5, 1), (0.125, 0.5, 3)]
SOURCE = """
import copy, itertools, math, operator, typing
from collections import OrderedDict, defaultdict, deque
from types import SimpleNamespace
import numpy as np

def call(x, y, n):
    v, k, f = np.array([x, y, n / 2]), np.array([n, 0, 7 - n]), np.float32(x)
    m, w, items, box = np.array([v, v[::-1] * 2]), v.astype(np.float32), [y, n, x], SimpleNamespace(x=x)
    d, q, s = dict(a=x, b=n), deque(items, 3), {{n, 2}}
    return [{calls}], v, items, d, list(q), sorted(s), box.x
"""
"""`x` and `y` are floats, and `n` is a whole number. What a call may have changed is returned too."""

ARGUMENTS = {
    "v | k | w": "np.copy np.ravel np.flip np.sum np.prod np.mean np.max np.min np.amax np.amin np.any np.all "
    "np.argmax np.argmin np.cumsum np.cumprod np.diff np.linalg.norm np.var np.std np.ptp np.sort np.argsort "
    "np.diag np.round "
    "np.around np.zeros_like np.ones_like np.shape np.ndim np.size np.nonzero np.argwhere np.flatnonzero np.where "
    "np.count_nonzero np.nan_to_num np.atleast_2d len list tuple sum max min sorted any all copy.copy copy.deepcopy",
    "m | m, 0 | m, axis=1": "np.sum np.prod np.mean np.max np.min np.any np.all np.cumsum np.var np.std np.flip",
    "m": "np.transpose np.flipud np.fliplr np.rot90 np.trace np.argmax np.linalg.norm",
    "m[:1]": "np.squeeze",
    "v, 0 | m, 1": "np.expand_dims np.delete np.take",
    "v, 1 | k, n": "np.roll np.tile np.repeat",
    "v, 3": "np.split np.array_split",
    "v, (1, 3)": "np.reshape np.broadcast_to",
    "v, k | w, w | k, k": "np.append np.dot np.inner np.outer np.cross np.matmul np.isclose np.allclose np.array_equal",
    "[v, k] | (w, w)": "np.concatenate np.stack np.hstack np.vstack np.column_stack",
    "x | f | items | m": "np.array np.asarray np.asanyarray np.atleast_1d np.isscalar",
    "items | m.T": "np.ascontiguousarray",
    "v, 0, 1 | k, 1, 4 | f, 0.2, y | n, 0, 2 | w, None, x": "np.clip",
    "v > 0.6, v, 0 | x > 0.5, n, y | k, w, 1.5": "np.where",
    "'ij,j->i', m, v": "np.einsum",
    "v, 1 | f, 1 | y, 1 | n, 1": "np.round np.around",
    "x | y | f | n | y, 1 | f, 2": "round",
    "[0, 0.5, 1], v | [0, 0.5, 1], y, 'right'": "np.searchsorted",
    "y, [0, 0.5, 1] | v, [0, 0.5, 1], True": "np.digitize",
    "x, [0, 0.5, 1], [1, 5, 2] | v, [0, 1], [y, 2]": "np.interp",
    "2, x | 2, n | 2, y, int": "np.full",
    "k, y | v, n": "np.full_like",
    "v, k": "np.copyto",
    "n, (2, 2)": "np.unravel_index",
    "n": "np.zeros np.ones np.arange np.eye",
    "0, 1, n": "np.linspace",
    "y | n | f": "abs bool type callable",
    "x, y | n, y | f, 0.5 | items, key=abs": "max min",
    "items, key=abs | items, reverse=True": "sorted",
    "y, 2 | n, 2 | 7, n | f, n": "divmod pow",
    "x, 0.3 | y, y": "math.isclose",
    "(x, y), (n, 1)": "math.dist",
    "x, y": "math.atan2 math.pow math.fmod math.copysign math.hypot",
    "x, 2": "math.log",
    "x, float | n, float | f, np.floating | v, (list, np.ndarray)": "isinstance",
    "box, 'x'": "getattr hasattr",
    "box, 'x', n": "setattr",
    "d | [('a', y)], b=n": "dict OrderedDict",
    "items | items, 2": "deque",
    "items, n": "list.append",
    "float, x": "typing.cast",
}
"""Lists of arguments, apart by `|`, and the functions that take each."""
OTHER_CALLS = [
    *("list(range(n))", "list(range(5, n, -1))", "list(zip(items, k))", "list(enumerate(v, n))", "items[slice(n)]"),
    *("list(reversed(items))", "list(map(abs, items))", "list(filter(None, k))", "sorted(set(k))", "len(frozenset(k))"),
    *("list(itertools.product(items, k))", "list(itertools.combinations(items, 2))", "list(itertools.chain(v, k))"),
    *("defaultdict(int)['a'] + n", "np.empty(n).shape", "np.empty_like(w).dtype"),
    *("items.index(n)", "items.count(n)", "items.extend(k)", "items.remove(n)", "items.sort()", "items.reverse()"),
    *("items.pop(n - 1)", "items.insert(n, 5)", "items.clear()", "items.copy()", "q.popleft()", "q.appendleft(n)"),
    *("q.append(n)", "s.add(1)", "s.discard(1)", "s.remove(2)", "s.update(k)", "d.get('c', y)", "d.pop('a')"),
    *("d.setdefault('c', y)", "d.update(b=y)", "list(d.items())", "list(d.keys())", "list(d.values())"),
    *("v.dot(k)", "v.clip(0, 1)", "v.repeat(2)", "v.take(1)", "m.flatten()", "v.astype(int)", "m.tolist()", "f.item()"),
    *("v.fill(n)", "m.reshape(3, 2)", "m.transpose()", "np.add.reduce(m)", "m[m > 0.4]", "v[k % 3]"),
    *(f"v.{name}()" for name in sorted(methods.AS_FUNCTIONS - {"dot", "clip", "repeat", "take"})),
]
WITHOUT_A_NUMBER = {*calls.SILENT, print, str, repr, format, generators.is_known}
"""Messages, text that compiled code cannot read, and what only the stand-ins call."""
_ONLY_OF_WHOLES = ("and", "_or", "or_", "xor", "shift", "invert")


def _elementwise(name, count):
    if "matmul" in name:
        return f"{name}(v, k), {name}(m, w)"
    if any(part in name for part in _ONLY_OF_WHOLES) and "floor" not in name:
        return f"{name}(n), {name}(k)" if count == 1 else f"{name}(n, 2), {name}(k, n), {name}(np.uint8(n), 7)"
    given = (
        ["x", "f", "n", "v", "w", "k"] if count == 1 else ["x, n", "n, 2", "f, y", "y, x + 1", "v, n", "w, 2", "k, f"]
    )
    given = ["x", "f", "v", "w"] if "reciprocal" in name else given  # Of a whole 0 it is undefined.
    given = ["y, 2", "x, y", "n, n", "k, n", "w, 2"] if "pow" in name else given
    return ", ".join(f"{name}({arguments})" for arguments in given)


def _all_calls():
    named = [(name, given) for given, names in ARGUMENTS.items() for name in names.split()]
    of_two = {name for name, _ in named} - {"math.log"}
    named += [(name, "x | x / 2") for function in MATH if (name := f"math.{function.__name__}") not in of_two]
    named += [(f"np.{kind.__name__}", "x | n | k") for kind in NUMBER_KINDS if issubclass(kind, np.generic)]
    named += [("int", "y | f | x > 0.5"), ("float", "n | f")]
    found = [", ".join(f"{name}({each})" for each in given.split(" | ")) for name, given in named]
    found += [_elementwise(f"operator.{function.__name__}", ufunc.nin) for function, ufunc in UFUNC_OF.items()]
    ufuncs = [name for name in UFUNCS if type(getattr(np, name, None)) is np.ufunc]
    return sorted([*found, *(_elementwise(f"np.{name}", getattr(np, name).nin) for name in ufuncs), *OTHER_CALLS])


CALLS = _all_calls()


def assert_same(trace, value_of, traced, real):
    """`value_of` gives a lane value's number in the state that gave `real`."""
    if type(traced) is Choice:
        assert_same(trace, value_of, traced.options[value_of(traced.index)], real)
    elif type(traced) is Symbol:
        assert np.dtype(type(real)) in map(np.dtype, traced.kinds)
        assert isinstance(real, np.generic) in {issubclass(kind, np.generic) for kind in traced.kinds}
        np.testing.assert_allclose(value_of(traced.lane), real, rtol=1e-6 if type(real) is np.float32 else 1e-12)
    elif type(real) is np.ndarray:
        found = np.array([value_of(x) for x in elements(trace, traced).flat], traced.dtype).reshape(traced.shape)
        np.testing.assert_allclose(found, real, rtol=1e-6 if real.dtype == np.float32 else 1e-12, strict=True)
    elif isinstance(real, list | tuple | dict) or hasattr(real, "maxlen"):
        assert type(traced) is type(real)
        parts = traced if type(real) is tuple else trace.read(traced)
        if isinstance(real, dict):
            parts, real = tuple(parts.items()), tuple(real.items())
        elif type(real) is not tuple:
            parts = parts.values[: value_of(parts.length.lane) if type(parts.length) is Symbol else parts.length]
        for own, other in zip(parts, real, strict=True):
            assert_same(trace, value_of, own, other)
    else:
        assert (type(traced), traced) == (type(real), real)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", CALLS, ids=lambda source: source.partition(", ")[0])
def test_it_equals_the_real_function_in_value_and_type(source):
    call = small_module(SOURCE.format(calls=source)).call
    with Graph(FLOAT64).recording():
        inputs = [Lane(current_graph().input(dtype)) for dtype in (FLOAT64, FLOAT64, INT64)]
        trace = Interpreter({}, Budget(100_000), lane(0, UINT64), lane(0, UINT64))
        traced = trace.call(call, *map(Symbol, inputs, map(frozenset, ([float], [float], [int])), strict=True))
        problems = [where for event, each in trace.events.items() if event.kind != "branch" for where in each]
        for state in STATES:

            def value_of(value, state=state):
                program = Program.closed(current_graph(), [x.node for x in inputs], [value.node])
                return interpret(program, state)[0][0]

            assert not any(map(value_of, problems))
            assert_same(trace, value_of, traced, call(*state))


def test_every_entry_has_a_call():
    module = vars(small_module(SOURCE.format(calls="")))
    names = {word for source in CALLS for word in re.findall(r"([\w.]+)\(", source)}
    called = {eval(name, module) for name in names if name.partition(".")[0] in {*module, *vars(builtins)}}
    entries = {*calls.STAND_INS, *library.WRITTEN_OUT}
    assert entries - called == WITHOUT_A_NUMBER
    written_out = {name for kind in (library.Sequences, library.Mappings) for name in vars(kind) if name[0] != "_"}
    assert written_out <= {name.rpartition(".")[2] for name in names}
