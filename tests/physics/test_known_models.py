"""Gymnasium's models and the biped, against MuJoCo."""

from functools import cache

import numpy as np
import pytest
from physics_oracle import assert_fields_agree, scattered_states

from benchmarks.physics import MODELS, errors, load, step_program, visited_states
from toddle.lanes.interpreter import interpret
from toddle.lanes.llvm.machine import Compiled

states_of = cache(lambda name: visited_states(name, robots=4))


def columns_of(states):
    return np.hstack(list(states.values())).T.astype(np.float32)


@pytest.mark.parametrize("name", MODELS)
def test_every_field_agrees_after_steps(name):
    states = {field: values[:32] for field, values in states_of(name).items()}
    assert_fields_agree(load(name)[0], states, nstep=1 if name in ("Ant", "Humanoid") else 2)


def test_a_hopper_that_folds_onto_itself_agrees():
    model = load("Hopper")[0]
    states = scattered_states(model, 64, [0, 0, 0, 1.5, 1.5, 1])
    states["qpos"][:, 1] = 3
    # Capsules whose axes cross have no normal but rounding error.
    apart = (np.abs(states["qpos"][:, 3:5]) < 2.9).all(axis=1) & (np.abs(states["qpos"][:, 3:5].sum(axis=1)) < 3.6)
    expected = assert_fields_agree(model, {name: values[apart] for name, values in states.items()}, nstep=0)
    assert expected["ncon"].any()


def test_varied_bipeds_agree_at_the_walls_and_with_feet_that_meet():
    model, random, count = load("biped")[0], np.random.default_rng(0), 96
    states = scattered_states(model, count, [0, 0, 0.003, 0.1, 0.1, 1, 0.8, 0.3, 0.8, 0.3])
    wall = model.geom("left").pos[1]
    states["qpos"][::2, 1] = wall - random.uniform(0.05, 0.1, count // 2)
    factors = {
        "body_mass": (model.nbody,),
        "body_inertia": (model.nbody, 1),
        "body_ipos": (model.nbody, 3),
        "dof_damping": (model.nv,),
        "pair_friction": (1, 1),
        **dict.fromkeys(("actuator_forcerange", "actuator_gainprm", "actuator_biasprm"), (model.nu, 1)),
    }
    overrides = {name: getattr(model, name) * random.uniform(0.8, 1.2, (count, *x)) for name, x in factors.items()}
    assert assert_fields_agree(model, states, 1, overrides)["ncon"].max() > 8


@pytest.mark.parametrize("name", MODELS)
def test_float32_stays_close_to_mujoco(name):
    model, states = load(name)[0], states_of(name)
    qpos, qacc = errors(model, states, interpret(step_program(model, states, 1), columns_of(states)))
    assert np.median(qpos) < 1e-6
    assert np.quantile(qpos, 0.99) < 1e-4
    assert np.quantile(qacc, 0.99) < 0.01


@pytest.mark.parametrize(("name", "width", "wider"), [("Hopper", 1, 16), ("biped", 4, None)])
def test_machine_code_is_right_whatever_its_neighbours_and_width(name, width, wider):
    """The biped has the width that the native engine gives it on this processor."""
    model, states = load(name)[0], states_of(name)
    program, columns = step_program(model, states, 1), columns_of(states)
    wide = Compiled(program, wider)
    results, order = np.array(wide(columns)), np.random.default_rng(0).permutation(columns.shape[1])
    assert np.quantile(errors(model, states, results)[1], 0.99) < 0.01
    np.testing.assert_array_equal(Compiled(program, width)(columns[:, order]), results[:, order])
    columns[:, ::2] = np.nan
    np.testing.assert_array_equal(np.array(wide(columns))[:, 1::2], results[:, 1::2])


@pytest.mark.parametrize(("field", "value"), [("qpos", 1e11), ("qvel", 1e9), ("qvel", np.inf), ("ctrl", np.nan)])
def test_a_diverged_state_is_all_nan(field, value):
    states = {name: values[:2].copy() for name, values in states_of("Hopper").items()}
    states[field][0, 2] = value
    diverged, healthy = np.transpose(interpret(step_program(load("Hopper")[0], states, 2), columns_of(states)))
    assert np.isnan(diverged).all()
    assert np.isfinite(healthy).all()
