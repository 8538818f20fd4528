"""Random expressions mean the same on NumPy's scalars, in the interpreter and in compiled code."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.lanes import clip, maximum, minimum, sign, where
from toddle.lanes.arrays import UFUNCS, LaneArray
from toddle.lanes.interpreter import interpret
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane

pytestmark = pytest.mark.usefixtures("no_cache")

TYPES = ["float32", "float64", "int64", "int32", "uint8"]
AWKWARD = [0, 1, -1, 2, 3, 7, 21, 41, 82, -41, 255, 2**24 + 1, -(2**31), 2**53 + 1, -(2**63)]
FRACTIONS = [-0.0, 0.5, -0.5, 1.5, 2.5, 0.1, 0.3, 1e-30, 1e10, -3e38, np.inf, np.nan]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
ONE = [operator.neg, abs, sign, np.square]
TWO = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, np.fmod, minimum, maximum]
BY_KIND = {
    "f": ([np.floor, np.ceil, np.rint, np.trunc, np.sqrt], [operator.truediv, np.fmin, np.fmax]),
    "i": ([operator.invert], [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]),
}


def numbers(dtype):
    whole = np.array(AWKWARD).astype(dtype)
    return np.concatenate([whole, np.array(FRACTIONS, dtype)]) if whole.dtype.kind == "f" else whole


def expressions(dtype):
    """A tree whose leaves are the places of arguments, or constants of the type."""
    one, two = BY_KIND["f" if "float" in dtype else "i"]

    def grow(inner):
        return (
            st.tuples(st.sampled_from(ONE + one), inner)
            | st.tuples(st.sampled_from(TWO + two), inner, inner)
            | st.tuples(st.just(clip), inner, inner, inner)
            | st.tuples(st.just(where), st.tuples(st.sampled_from(COMPARISONS), inner, inner), inner, inner)
        )

    leaves = st.integers(0, 2) | st.integers(0, 2) | st.sampled_from(list(numbers(dtype)))
    return st.tuples(st.sampled_from(TWO + two), *[st.recursive(leaves, grow, max_leaves=6)] * 2)


def evaluate(tree, arguments, typed):
    if type(tree) is int:
        return arguments[tree]
    if not isinstance(tree, tuple):
        return typed(tree)
    result = tree[0](*(evaluate(part, arguments, typed) for part in tree[1:]))
    return result if tree[0] in COMPARISONS else typed(result)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", TYPES)
@settings(max_examples=60, deadline=None)
@given(data=st.data())
def test_basic_arithmetic_is_exact_at_its_type(dtype, data):
    tree, kind = data.draw(expressions(dtype)), np.dtype(dtype).type
    columns = list(np.random.default_rng(0).choice(numbers(dtype), (3, 150)))
    program = Program.trace(lambda *x: [evaluate(tree, x, lambda y: lane(y, dtype))], [dtype] * 3)
    with np.errstate(all="ignore"):
        expected = [evaluate(tree, row, lambda y: np.array(y).astype(kind)[()]) for row in zip(*columns, strict=True)]
    np.testing.assert_array_equal(interpret(program, columns)[0], expected)
    np.testing.assert_array_equal(Compiled(program, data.draw(st.sampled_from([1, 8])))(columns)[0], expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", [operator.mod, operator.floordiv, operator.truediv])
def test_division_of_floats_is_exact_at_every_size(function, dtype):
    random = np.random.default_rng(0)
    b = (random.normal(size=40_000) * 10.0 ** random.integers(-6, 6, 40_000)).astype(dtype)
    near_multiples = b * np.rint(random.normal(size=len(b)) * 10.0 ** random.integers(0, 18, len(b))).astype(dtype)
    a = np.where(random.random(len(b)) < 0.5, near_multiples, np.roll(b, 1))
    got = Compiled(Program.trace(lambda x, y: [function(x, y)], [dtype] * 2))([a, b])[0]
    np.testing.assert_array_equal(got, function(a, b))


@pytest.mark.parametrize("name", [name for name in UFUNCS if "shift" not in name and "bitwise" not in name])
def test_each_ufunc_is_numpys(name):
    ufunc = getattr(np, name)
    if name in ("clip", "invert"):
        ufunc = {"clip": lambda x: np.clip(x, -1, 2), "invert": lambda x: np.invert(x > 0)}[name]
    values = [0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -0.3, 7.25, 100.0, np.inf]
    columns = [grid.ravel() for grid in np.meshgrid(*[values] * getattr(ufunc, "nin", 1))]
    program = Program.trace(lambda *x: [ufunc(*x)], ["float64"] * len(columns), np.dtype(float))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(Compiled(program)(columns)[0], ufunc(*columns), rtol=1e-14)


@pytest.mark.parametrize("given_type", [*TYPES, "bool", "uint32", "int16"])
def test_conversions_are_numpys(given_type):
    wanted, values = [*TYPES, "bool", "uint32", "int8"], np.array([0, 1, 2.7, 99.9, 127]).astype(given_type)
    program = Program.trace(lambda x: [x.astype(dtype) for dtype in wanted], [given_type])
    np.testing.assert_equal(Compiled(program)([values]), [values.astype(dtype) for dtype in wanted])


def test_constants_equal_parts_and_dead_code_cost_nothing():
    def wasteful(x, y):
        np.sin(x)
        return [(x * y) * (lane(3) - 2) + y * x / 1, where(lane(2) > 1, x, y)]

    operations = [instruction.operation for instruction in Program.trace(wasteful, ["f4", "f4"]).instructions]
    assert operations == ["input", "input", "multiply", "add"]


def test_a_value_from_another_trace_is_refused():
    kept = []
    Program.trace(lambda x: kept.append(x + 1) or [x], ["f4"])
    assert isinstance(kept[0], Lane)
    with pytest.raises(TypeError, match="kept after the call"):
        Program.trace(lambda x: [x + kept[0]], ["f4"])


@pytest.mark.filterwarnings("error")
def test_recording_a_nan_warns_of_nothing():
    def choose(x):
        return np.where(np.array([x > 0], object).view(LaneArray), x, np.nan)

    np.testing.assert_array_equal(interpret(Program.trace(choose, [np.float32]), [[-1, 2]]), [[np.nan, 2]])
