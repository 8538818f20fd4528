"""Numbers of every type keep their values in every kind of table, and machine code writes nowhere else."""

import ctypes
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from guards import guarded
from native_tasks import Noise

from toddle import InputError
from toddle.core.randomness import derive
from toddle.engines.base import Batch, engine_class
from toddle.engines.compiled import burst, subroutines, warp
from toddle.engines.compiled.environments import CompiledEnvironments
from toddle.lanes.llvm import layout
from toddle.lanes.llvm.machine import Compiled, register_floats
from toddle.lanes.program import Program
from toddle.lanes.values import lane
from toddle.policy.architecture import Architecture
from toddle.tasks.dynamics import SEED_TYPES, Dynamics
from toddle.tasks.resolve import resolve_task

NAMES = "uint8 float64 int8 bool int16 int64 uint16 float32 uint32 uint64 int32 uint8"
TYPES, STEPS = [np.dtype(name) for name in NAMES.split()], 5


def first_state(low):
    return [(low >> shift).astype(dtype) for shift, dtype in enumerate(TYPES)]


def next_state(state):
    """For NumPy's arrays and for lane values. Whole numbers wrap around."""
    return [~x if dtype.kind == "b" else x * 77 + 101 for x, dtype in zip(state, TYPES, strict=True)]


@cache
def dynamics():
    """Its metrics are its state."""
    inputs = [*TYPES, *SEED_TYPES, "int32", "float32"]
    return Dynamics(
        Program.trace(lambda low, _: first_state(low), SEED_TYPES),
        Program.trace(lambda *state: [lane(state[0])], TYPES),
        Program.trace(lambda *x: [*next_state(x[: len(TYPES)]), lane(x[0]), *[lane(False, bool)] * 2], inputs),
        Program.trace(lambda *state: [0.0, *map(lane, state)], TYPES),
        [str(number) for number in range(len(TYPES))],
    )


def step_inputs(lanes):
    return [*first_state(derive(0, range(lanes)).astype(np.uint32)), 0, 0, 1, 0.0]


def step_in_place(inputs):
    environments = CompiledEnvironments(dynamics(), len(inputs[0]))
    environments.restore(inputs[:-4], seeds=0, lengths=0)
    environments.step(np.zeros((len(inputs[0]), 1)))
    return environments.state(len(TYPES))


@pytest.mark.parametrize("width", [1, 4, 16, "subroutine"])
def test_one_step_gives_numpys_numbers(width):
    inputs = step_inputs(37)
    with guarded() as blocks:
        outputs = step_in_place(inputs) if width == "subroutine" else Compiled(dynamics().step, width)(inputs)[:-3]
    assert blocks
    for got, expected in zip(outputs, next_state(inputs[:-4]), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    ("engine", "place", "hidden"),
    [
        *[("native", place, hidden) for place in ("registers", "table", "subroutines") for hidden in ((), (25, 23))],
        ("cuda", "registers", ()),
        ("cuda", "registers", (5,)),
    ],
)
def test_whole_episodes_give_numpys_numbers(engine, place, hidden, monkeypatch):
    if engine == "cuda":
        pytest.importorskip("numba_cuda")
    monkeypatch.setattr(burst, "_MOST_FLOATS_IN_REGISTERS", 100 if place == "registers" else 0)
    monkeypatch.setattr(subroutines, "_MOST_INLINED_INSTRUCTIONS", 0 if place == "subroutines" else 1000)
    monkeypatch.setattr(warp, "_MOST_LONE_GENES", 0)
    network = Architecture(inputs=1, outputs=2, hidden=hidden, recurrent="elman" if hidden else "none")
    task = replace(resolve_task(Noise, max_steps=STEPS), native=None, traced=dynamics())
    keys, episodes = derive(0, range(2)), 21
    with engine_class(engine)(task, 1) as opened, guarded():
        outcome = opened.play(Batch(network, np.ones((2, network.size), np.float32), keys, episodes, metrics=True))
    state, total = first_state(np.array([derive(key, range(episodes)) for key in keys]).astype(np.uint32)), 0.0
    for _ in range(STEPS):
        state, total = next_state(state), total + state[0]
    np.testing.assert_array_equal(outcome.returns, total)
    np.testing.assert_array_equal(list(outcome.metrics.values()), [x.astype(np.float32) for x in state])


def test_the_guards_catch_a_table_whose_small_numbers_are_packed(monkeypatch):
    """NumPy's side gives each column only its own size, so the table is shorter than the machine code takes it for."""

    def run_packed(self, address, width, inputs, lanes):
        table = layout.aligned_zeros(
            sum(4 if dtype.kind == "b" else dtype.itemsize for dtype in self.types) * width // 4
        )
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)(table.ctypes.data)
        return lambda _: table

    monkeypatch.setattr(layout.Layout, "run", run_packed)
    with pytest.raises(AssertionError, match="guard bytes"), guarded():
        Compiled(dynamics().step)(step_inputs(register_floats()))


def test_a_type_that_machine_code_lacks_is_refused():
    with pytest.raises(InputError, match="no numbers of type float16"):
        Compiled(Program.trace(lambda x: [x.astype(np.float16)], ["float32"]))
