"""Loops, skippable blocks and look-ups, against closed forms and plain Python."""

import numpy as np
import pytest

from toddle.lanes import lookup, where
from toddle.lanes.control import LookupTable, call, loop, only_where, when
from toddle.lanes.interpreter import interpret
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.program import Program
from toddle.lanes.values import lane


@pytest.fixture(params=["interpreted", "called", 1, 16])
def run(request):
    def run(function, *columns):
        program = Program.trace(function, [column.dtype for column in columns])
        if request.param == "called":
            program = Program.trace(lambda *x, inner=program: call(inner, x), program.input_types)
        return Compiled(program, request.param)(columns) if request.param in (1, 16) else interpret(program, columns)

    return run


def collatz_steps(n, most):
    steps = 0
    while steps < most and (not steps or n != 1):
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


def test_each_lane_leaves_a_loop_in_its_own_time(run):
    def turn(n, steps):
        n = where(n % 2 == 1, 3 * n + 1, n // 2)
        return (n, steps + 1), n != 1

    (steps,) = run(lambda n: loop(turn, [n, lane(0, "i4")], 100)[1:], np.arange(1, 200))
    assert steps.tolist() == [collatz_steps(n, 100) for n in range(1, 200)]


def test_nested_loops_and_blocks_use_the_values_around_them(run):
    def power_if_small(x):
        def body():
            return loop(lambda y: (loop(lambda z: ([z * x], True), [y], 2), True), [x], 3)

        return when(x < 5, body, [-x])

    x = np.arange(40, dtype=np.float32)
    np.testing.assert_array_equal(run(power_if_small, x)[0], np.where(x < 5, x**7, -x))


@pytest.mark.parametrize("entries", [[3.0, 5.0], list(range(100, 150)), LookupTable(np.arange(9) ** 17)])
def test_a_look_up_stays_inside_its_table(run, entries):
    values, places = np.asarray(getattr(entries, "entries", entries)), np.float32([*range(-3, 60), 1e20, np.nan])
    expected = values[np.clip(np.nan_to_num(places), 0, len(values) - 1).astype(int)]
    np.testing.assert_array_equal(run(lambda i: [lookup(entries, i)], places)[0], expected)


def test_a_look_up_among_lane_values_and_rows(run):
    i = np.arange(7)
    chosen, *row = run(lambda i: [lookup([i * k for k in range(7)], i), *lookup([(1, 2), (3, 4)], i)], i)
    assert chosen.tolist() == (i * i).tolist()
    assert np.transpose(row).tolist() == [[1, 2]] + [[3, 4]] * 6


def test_the_count_of_operations_follows_loops_and_leaves_out_rare_blocks():
    def count(function):
        return Program.trace(function, ["f4"]).operations

    assert count(lambda x: loop(lambda y: ([y * y + x], True), [x], 50)) == 100
    assert count(lambda x: when(x > 0, lambda: [np.tan(x)], [x], rare=True)) == 1


def test_only_where_keeps_constants_and_leaves_other_lanes_undefined():
    def root(x):
        result, constant = only_where(x > 0, lambda: [x**0.5, 2.0])
        assert constant == 2.0
        return [where(x > 0, result, -1.0), result]

    program = Program.trace(root, [np.float32])
    assert np.isnan(interpret(program, [[4, -4]])[1][1])
    for run in (lambda inputs: interpret(program, inputs), Compiled(program, 4)):
        np.testing.assert_array_equal(run([[4, -4, 9, 0, -1, -1, -1, -1]])[0], [2, -1, 3, -1, -1, -1, -1, -1])
