"""Memories in NumPy and in machine code, against lists in plain Python."""

import random

import numpy as np
import pytest

from toddle.lanes import memory
from toddle.lanes.interpreter import interpret
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.program import Program
from toddle.lanes.skipping import with_loops_skipped
from toddle.lanes.values import lane, select

SIZE, LANES = 7, 19


class OnLanes:
    load, store, select = map(staticmethod, (memory.load, memory.store, select))
    constant = staticmethod(memory.constant_memory)

    @staticmethod
    def number(x, dtype):
        return lane(x, dtype)

    @staticmethod
    def repeat(count, body, values):
        return memory.count_up(count, body, values, most=SIZE)


class OnLists:
    constant = list

    @staticmethod
    def number(x, dtype):
        return np.asarray(x).astype(dtype)[()]

    @staticmethod
    def load(items, place):
        return items[min(int(place) % 2**32, SIZE - 1)]

    @staticmethod
    def store(items, place, value, where):
        place = min(int(place) % 2**32, SIZE - 1)
        return [value if where and i == place else item for i, item in enumerate(items)]

    @staticmethod
    def select(condition, a, b):
        return a if condition else b

    @staticmethod
    def repeat(count, body, values):
        for i in range(count):
            values = body(np.int64(i), *values)
        return values


def shuffled_about(seed, on, dtype, values, depth=0, counters=()):
    """Do random things to two numbers and three memories. Old memories stay in use, so some writes need copies."""
    draw, numbers, memories = random.Random(seed), list(values[:2]), list(values[2:])
    for _ in range(8 - 2 * depth):
        a, b, first, second = *draw.choices(numbers, k=2), *draw.choices(memories[-3:], k=2)
        place, action = draw.choice([a, a % SIZE, draw.randrange(SIZE), *counters]), draw.randrange(7)
        inner, count, known = draw.random(), draw.choice([3, a % 4]), draw.choice([[1] * SIZE, range(SIZE)])
        if action < 2:
            numbers.append(on.number(on.load(first, place), np.int64) + b)
        elif action < 4:
            memories.append(on.store(first, place, on.number(b, dtype), [True, a % 3 != 0][action - 2]))
        elif action == 4:
            memories.append(on.select(a < b, first, second))
        elif action == 5:
            memories.append(on.constant(np.array(known, dtype)))
        elif depth < 2:
            # The first memory is borrowed from outside the loop.
            def body(i, x, y, *own, inner=inner, first=first):
                return shuffled_about(inner, on, dtype, [x + 1, y, first, *own], depth + 1, (*counters, i))

            a, b, *own = on.repeat(count, body, [a, b, *memories[-3:]])
            numbers, memories = [*numbers, a, b], memories + own
    return [*numbers[-2:], *draw.sample(memories[-4:], 3)]


@pytest.mark.parametrize("seed", range(36))
def test_random_programs_give_what_lists_give(seed):
    dtype, width = np.dtype(["?", "i1", "u2", "i4", "f4", "i8"][seed % 6]), [1, 4, 8][seed // 6 % 3]
    numbers = np.random.default_rng(seed).integers(-3, 12, (2 + 3 * SIZE, LANES))
    inputs = [*numbers[:2], *numbers[2:].reshape(3, SIZE, LANES).astype(dtype)]
    types = [np.int64] * 2 + [memory.memory_type(dtype, SIZE)] * 3
    program = Program.trace(lambda *values: shuffled_about(seed, OnLanes, dtype, values), types)

    each = [shuffled_about(seed, OnLists, dtype, [x[..., i][()] for x in inputs]) for i in range(LANES)]
    for outputs in interpret(program, inputs), Compiled(program, width)(inputs):
        for found, expected in zip(outputs, zip(*each, strict=True), strict=True):
            np.testing.assert_array_equal(found, np.transpose(expected))


def test_a_loop_leaves_out_the_values_that_nothing_needs():
    def sums(x, y):
        return memory.count_up(5, lambda i, a, b: [a + x, np.sin(b + y)], [x, y])[:1]

    program = Program.trace(sums, [np.float32] * 2)
    (loop,) = [each.detail.program for each in program.instructions if each.operation == "loop"]
    assert "sin" not in [each.operation for each in loop.instructions]
    assert interpret(program, [2, 3])[0].tolist() == [12]


def test_a_loop_starts_only_where_its_result_is_chosen():
    def chosen(x):
        is_even, squares = x % 2 == 0, memory.tabulate(SIZE, np.dtype(int), lambda i: i * i + x)
        return [select(is_even, -1, memory.load(squares, x % SIZE))]

    program, x = Program.trace(chosen, [np.int64]), np.arange(LANES)
    instructions = with_loops_skipped(program).instructions
    (loop,) = [each for each in instructions if each.operation == "loop"]
    assert instructions[loop.operands[0]].operation == "invert"
    np.testing.assert_array_equal(Compiled(program, 4)([x])[0], np.where(x % 2, (x % SIZE) ** 2 + x, -1))
