"""Compiled lane maths against NumPy in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from toddle import lanes
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.program import Program
from toddle.lanes.random import LaneRandom

COUNT = 2**18


def compiled(function, *arrays, dtype=np.float32):
    """`function` of arrays, computed on lanes."""
    program = Program.trace(lambda *x: [function(*x)], [dtype] * len(arrays), np.dtype(dtype))
    return Compiled(program)([np.resize(np.asarray(values, dtype), COUNT) for values in arrays])[0]


def spread(low, high, seed=0):
    """Both signs, evenly over the orders of magnitude."""
    random = np.random.default_rng(seed)
    return np.float32(np.exp(random.uniform(np.log(low), np.log(high), COUNT)) * random.choice([-1, 1], COUNT))


@pytest.mark.parametrize(("name", "largest"), [("sin", 1e38), ("cos", 1e38), ("tanh", 1e38)])
def test_absolute_error(name, largest):
    x = np.concatenate([spread(1e-30, largest)[::2], np.linspace(-10, 10, COUNT // 2, dtype=np.float32)])
    assert np.abs(compiled(getattr(lanes, name), x) - getattr(np, name)(np.float64(x))).max() < 1.5e-6


def test_tanh_stays_within_one_for_every_float_near_its_top():
    first, last = np.float32([6, 7.1]).view(np.int32)
    for start in range(first, last, COUNT):
        assert compiled(lanes.tanh, np.arange(start, start + COUNT, dtype=np.int32).view(np.float32)).max() <= 1


@pytest.mark.parametrize(
    ("name", "x"), [("exp", spread(1e-6, 85)), ("log", abs(spread(1e-37, 1e38))), ("sqrt", abs(spread(1e-37, 1e38)))]
)
def test_relative_error(name, x):
    np.testing.assert_allclose(compiled(getattr(lanes, name), x), getattr(np, name)(np.float64(x)), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("sin", (1e-30, 1e30)),
        ("cos", (1e-30, 1e30)),
        ("tanh", (1e-30, 100)),
        ("exp", (1e-9, 700)),
        ("log", (1e-30, 1e30)),
    ],
)
def test_float64_functions_are_good_to_their_last_digits(name, sizes):
    x = spread(*sizes) * np.random.default_rng(1).uniform(0.9, 1, COUNT)
    x = abs(x) if name == "log" else x
    np.testing.assert_allclose(compiled(getattr(np, name), x, dtype=float), getattr(np, name)(x), rtol=2e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arctan2_at_zeros_ties_and_infinities(dtype):
    y, x = np.meshgrid(*[np.concatenate([EDGES, spread(1e-3, 1e3)[:300]]).astype(dtype)] * 2)
    got = compiled(np.arctan2, y.ravel(), x.ravel(), dtype=dtype)[: y.size]
    np.testing.assert_allclose(got, np.arctan2(y, x).ravel(), atol=1e-6 if dtype == np.float32 else 1e-15)


def test_arctan2_and_wrap_angle():
    y, x = spread(1e-3, 1e3), spread(1e-3, 1e3, seed=1)
    np.testing.assert_allclose(compiled(lanes.arctan2, y, x), np.arctan2(np.float64(y), x), atol=1e-6)
    wrapped = compiled(lanes.wrap_angle, x)
    assert np.abs(wrapped).max() < np.pi + 1e-4
    np.testing.assert_allclose(np.exp(1j * np.float64(wrapped)), np.exp(1j * np.float64(x)), atol=1e-6)


EDGES = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -1.0, 1.0, 200.0, -200.0, 8388609.0, -3e9, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("name", ["rint", "floor", "sign", "sqrt", "exp", "log", "tanh", "sin", "cos"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_edges_are_numpys(name, dtype):
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(dtype(EDGES))
    np.testing.assert_allclose(
        compiled(getattr(lanes, name), EDGES, dtype=dtype)[: len(EDGES)],
        expected,
        rtol=1.5e-6,
        atol=1e-6 * (name in ("sin", "cos")),
    )


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: 2 - a * b + np.float64(3) * a / b - 1 / b,
        lambda a, b: a**3 + b**-2 + abs(a) ** 0.3 + a**0,
        lambda a, b: a % 2.5 - (-(a * b)) + (+b),
        lambda a, b: lanes.where((a > b) & ~(a >= 1) | (b != b), a, 7) + 10.0 * (a <= b),
        lambda a, b: lanes.minimum(a, b) + lanes.maximum(0.3, b) + lanes.clip(a, -1, abs(b)),
    ],
)
def test_a_formula_means_the_same_on_numbers_and_lanes(formula):
    a, b = spread(0.1, 10)[:300], spread(0.1, 10, seed=1)[:300]
    expected = [formula(*np.float64(pair)) for pair in zip(a, b, strict=True)]
    np.testing.assert_allclose(compiled(formula, a, b)[:300], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    "formula",
    [
        lanes.sin,
        lanes.cos,
        lanes.wrap_angle,
        lambda x: lanes.clip(x, -1, 1),
        lambda x: lanes.minimum(x, 1),
        lambda x: lanes.maximum(1, x),
        lambda x: lanes.arctan2(x, 1),
    ],
)
def test_nan_cannot_hide(formula):
    assert np.isnan(compiled(formula, [np.nan])).all()


def test_random_numbers_are_uniform_and_unrelated_across_draws_and_steps():
    seeds = np.random.default_rng(0).integers(2**32, size=(2, COUNT), dtype=np.uint32).view(np.float32)

    def draw(step, place):
        return compiled(lambda a, b: LaneRandom((a.view("u4"), b.view("u4")), step).random(3)[place], *seeds)

    first, *others = draw(0, 0), draw(0, 1), draw(0, 2), draw(1, 0), draw(2, 0)
    assert 0 < first.min() < first.max() < 1
    for other in others:
        assert stats.chisquare(np.histogram2d(first, other, 32, [(0, 1)] * 2)[0].ravel()).pvalue > 0.001


@pytest.mark.parametrize(("name", "largest"), [("tan", 1e30), ("tan", 100), ("arcsin", 1), ("arccos", 1)])
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1.2e-7), (np.float64, 2e-15)])
def test_tan_and_the_inverse_functions_are_good_to_their_last_digits(name, largest, dtype, error):
    small = spread(1e-12, largest)[: COUNT // 4].astype(float)
    x = np.resize(np.concatenate([EDGES, small, 1 - abs(small), np.linspace(-1, 1, COUNT // 4)]), COUNT).astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(float))
    np.testing.assert_allclose(compiled(getattr(np, name), x, dtype=dtype), expected, rtol=error)


def test_the_switch_for_avx2_leaves_no_wider_registers():
    script = """
from llvmlite import binding
from toddle.lanes.llvm import assembler, machine
wide = "define <16 x float> @f(<16 x float> %x) {\\n %y = fadd <16 x float> %x, %x\\n ret <16 x float> %y\\n}"
assert machine.register_floats() <= 8
assert "zmm" not in assembler.host_machine().emit_assembly(binding.parse_assembly(wide))
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TODDLE_NO_AVX512": "1"}, check=True)
