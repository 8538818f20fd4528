"""Single compiled steps from chosen states, for checking a native task."""

import numpy as np
from llvmlite import ir

from toddle.core.arrays import Floats
from toddle.lanes.code import FLOATS, Function, fold, load, offset, store
from toddle.lanes.random import LaneRandom
from toddle.lanes.values import Lanes
from toddle.tasks.native import NativeTask, same_kind


def step_on_lanes(task: NativeTask, states: Floats, actions: Floats) -> Floats:
    """A row for each row of `states` and `actions`: the next observation, the reward, and whether it ended."""
    count, function = len(states), Function(ir.VoidType(), [FLOATS, FLOATS])
    builder, lanes = function.builder, Lanes(function.builder, 1)
    given = np.ascontiguousarray(np.hstack([states, actions]).T, np.float32)
    results = np.empty((int(np.prod(task.observation_space.shape)) + 2, count), np.float32)

    def step(row: ir.Value, _: list[object]) -> list[object]:
        source, target = (offset(builder, address, row) for address in function.arguments)
        numbers = [load(lanes, source, i * count) for i in range(len(given))]
        random = LaneRandom((lanes.word(0), lanes.word(0)), lanes.word(0))
        first = task.reset(random)
        state, action = same_kind(first, numbers[: len(first)]), tuple(numbers[len(first) :])
        state, reward, ended = task.step(state, action if task.action_space.shape else action[0], random)
        state = same_kind(first, [lanes.number(value) for value in state])
        for i, value in enumerate([*task.observe(state), reward, lanes.truth(ended)]):
            store(lanes.number(value), target, i * count)
        return []

    fold(lanes, range(count), [], step)
    builder.ret_void()
    function.compile().call(given.ctypes.data, results.ctypes.data)
    return results.T
