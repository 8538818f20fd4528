"""The compiled physics and the real MuJoCo, run on the same states."""

import copy

import mujoco
import numpy as np

from toddle.lanes.interpreter import interpret
from toddle.lanes.program import Program
from toddle.physics import FIELDS, Physics


def ours(model, states, nstep, overrides=None, float_type=np.float64, run=interpret, set_constants=True):
    """Every field after `nstep` steps, or after a forward pass if that is 0. Each array's first axis is the lane."""
    given, shapes = states | (overrides or {}), {}
    columns = np.hstack([values.reshape(len(values), values[0].size) for values in given.values()]).T

    def function(*inputs):
        lanes = iter(inputs)
        arrays = {
            name: np.array([next(lanes) for _ in range(values[0].size)], object).reshape(values.shape[1:])
            for name, values in given.items()
        }
        varied = {name: arrays.pop(name) for name in overrides or ()}
        physics = Physics(model, float_type=float_type).varied(varied, set_constants)
        data = physics.rne_post_constraint(physics.step(arrays, nstep) if nstep else physics.forward(arrays))
        shapes.update({name: data[name].shape for name in FIELDS})
        return [value for name in FIELDS for value in data[name].flat]

    outputs = np.transpose(run(Program.trace(function, [float_type] * len(columns), np.dtype(float_type)), columns))
    parts = np.split(outputs, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1], axis=1)
    return {name: part.reshape(len(outputs), *shapes[name]) for name, part in zip(FIELDS, parts, strict=True)}


def theirs(model, states, nstep, overrides=None, set_constants=True):
    """As `ours`, with MuJoCo's solver run to the end, and with `ncon`."""
    model, rows = copy.copy(model), []
    model.opt.solver, model.opt.tolerance, model.opt.iterations = mujoco.mjtSolver.mjSOL_NEWTON, 1e-15, 200
    for lane in range(len(states["qpos"])):
        write_fields(model, overrides or {}, lane)
        if overrides and set_constants:
            mujoco.mj_setConst(model, mujoco.MjData(model))
        data = mujoco.MjData(model)
        for name, values in states.items():
            setattr(data, name, values[lane])
        if nstep:
            mujoco.mj_step(model, data, nstep)
        else:
            mujoco.mj_forward(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        rows.append({name: np.array(getattr(data, name)) for name in (*FIELDS, "ncon")})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def write_fields(model, overrides, lane):
    for name, values in overrides.items():
        setattr(model.opt if name.startswith("opt.") else model, name.removeprefix("opt."), values[lane])


def assert_fields_agree(model, states, nstep, overrides=None, set_constants=True):
    """Gives MuJoCo's fields."""
    actual, expected = (f(model, states, nstep, overrides, set_constants=set_constants) for f in (ours, theirs))
    wrong = {}
    for name in FIELDS:
        assert actual[name].shape == expected[name].shape, name
        error, size = (
            np.abs(x).reshape(len(x), -1).max(axis=1, initial=0)
            for x in (actual[name] - expected[name], expected[name])
        )
        if not (agrees := error <= 1e-6 * (1 + size)).all():
            wrong[name] = f"{(~agrees).sum()} lanes, by up to {(error / (1 + size)).max():.0e}"
    assert not wrong, wrong
    return expected


def scattered_states(model, count, spread, seed=0):
    """Random poses about the model's own, with random speeds, controls, applied forces, targets and switches."""
    random, qpos = np.random.default_rng(seed), np.tile(model.qpos0, (count, 1))
    for row in qpos:
        mujoco.mj_integratePos(model, row, random.normal(size=model.nv) * spread, 1)
    shapes = {"qvel": [model.nv], "ctrl": [model.nu], "qfrc_applied": [model.nv], "xfrc_applied": [model.nbody, 6]}
    shapes |= {"act": [model.na], "mocap_pos": [model.nmocap, 3], "mocap_quat": [model.nmocap, 4]}
    states = {"qpos": qpos} | {name: random.normal(size=(count, *shape)) for name, shape in shapes.items()}
    return states | {"mocap_pos": states["mocap_pos"] / 10, "eq_active": random.random((count, model.neq)) < 0.8}
