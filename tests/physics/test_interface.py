"""What a tracer may rely on."""

import mujoco
import numpy as np
import pytest

from benchmarks.physics import load
from toddle.core.errors import InputError
from toddle.lanes.interpreter import interpret
from toddle.lanes.program import Program
from toddle.physics import FIELDS, Physics


@pytest.fixture(scope="module")
def hopper():
    return load("Hopper")[0]


def test_reset_gives_mujocos_values(hopper):
    data, real = Physics(hopper).reset(), mujoco.MjData(hopper)
    for name in FIELDS:
        np.testing.assert_array_equal(data[name].astype(float), getattr(real, name))


def test_the_same_step_is_recorded_once(hopper):
    physics = Physics(hopper)

    def size(calls):
        def steps(*qpos):
            return [physics.step({"qpos": qpos}, 4)["qpos"][0] for _ in range(calls)]

        return Program.trace(steps, [np.float32] * hopper.nq).size

    assert size(3) == size(1)


def test_a_field_that_needs_no_solver_costs_none(hopper):
    program = Program.trace(lambda *qpos: Physics(hopper).forward({"qpos": qpos})["xpos"][4], [np.float32] * hopper.nq)
    assert program.size < 100


def test_a_float64_state_far_from_the_origin_keeps_its_digits(hopper):
    real = mujoco.MjData(hopper)
    real.qpos[0], real.qvel[0] = 1e5 / 3, 0.01

    def step(x):
        return Physics(hopper).step({"qpos": [x, *hopper.qpos0[1:].tolist()], "qvel": real.qvel}, 4)["qpos"][:1]

    (x,) = interpret(Program.trace(step, [np.float64], np.dtype(np.float64)), [real.qpos[0]])
    mujoco.mj_step(hopper, real, 4)
    assert x == pytest.approx(real.qpos[0], abs=1e-9, rel=0)


def test_fields_that_cannot_vary_are_refused(hopper):
    with pytest.raises(InputError, match="jnt_axis"):
        Physics(hopper, {"jnt_axis": hopper.jnt_axis})
    with pytest.raises(InputError, match="shape"):
        Physics(hopper).varied({"body_mass": [1.0]})
