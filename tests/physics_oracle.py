"""The compiled physics and the real MuJoCo, run on the same states."""

import copy

import mujoco
import numpy as np

from toddle.lanes.arrays import objects
from toddle.lanes.interpreter import interpret
from toddle.lanes.operations import INT32
from toddle.lanes.program import Program
from toddle.lanes.values import lane, select
from toddle.physics import FIELDS, LATE_FIELDS, Physics
from toddle.physics.contact_list import WIDTH

MOST_CONTACTS = 12
"""This many of a lane's first contacts are compared."""


def ours(
    model, states, nstep, overrides=None, float_type=np.float64, run=interpret, set_constants=True, on_request=False
):
    """Every field after `nstep` steps, or after a forward pass if that is 0. Each array's first axis is the lane.

    `on_request` adds the contacts, and the late fields both as the sensors leave them and as their functions do.
    """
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
        before = physics.step(arrays, nstep) if nstep else physics.forward(arrays)
        after = physics.subtree_vel(physics.rne_post_constraint(before))
        fields = {name: after[name] for name in FIELDS}
        if on_request:
            fields["contact"] = _listed(physics.contacts(after, room=256))
            for name in LATE_FIELDS if model.nsensor else ():
                fields |= {name: physics.late_field(after, name), f"sensed {name}": physics.late_field(before, name)}
        shapes.update({name: values.shape for name, values in fields.items()})
        return [value for values in fields.values() for value in values.flat]

    outputs = np.transpose(run(Program.trace(function, [float_type] * len(columns), np.dtype(float_type)), columns))
    parts = np.split(outputs, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1], axis=1)
    return {name: part.reshape(len(outputs), *shapes[name]) for name, part in zip(shapes, parts, strict=True)}


def _listed(listing):
    places = [lane(place, INT32) for place in range(MOST_CONTACTS)]
    return objects([[select(i < listing.ncon, listing.number(i, x), 0.0) for x in range(WIDTH)] for i in places])


def _really_listed(model, data):
    rows = np.zeros((max(MOST_CONTACTS, data.ncon), WIDTH))
    for i, contact in enumerate(data.contact):
        mujoco.mj_contactForce(model, data, i, force := np.zeros(6))
        rows[i] = *contact.geom, contact.dist, *contact.pos, *contact.frame, *force
    return rows[:MOST_CONTACTS]


def theirs(model, states, nstep, overrides=None, set_constants=True, on_request=False):
    """As `ours`, with MuJoCo's solver run to the end, and with `ncon`."""
    model, rows = copy.copy(model), []
    model.opt.solver, model.opt.tolerance, model.opt.iterations = mujoco.mjtSolver.mjSOL_NEWTON, 1e-15, 200
    for number in range(len(states["qpos"])):
        write_fields(model, overrides or {}, number)
        if overrides and set_constants:
            mujoco.mj_setConst(model, mujoco.MjData(model))
        data = mujoco.MjData(model)
        for name, values in states.items():
            setattr(data, name, values[number])
        if nstep:
            mujoco.mj_step(model, data, nstep)
        else:
            mujoco.mj_forward(model, data)
        rows.append({f"sensed {name}": np.array(getattr(data, name)) for name in LATE_FIELDS})
        mujoco.mj_rnePostConstraint(model, data)
        mujoco.mj_subtreeVel(model, data)
        rows[-1] |= {name: np.array(getattr(data, name)) for name in (*FIELDS, *LATE_FIELDS, "ncon")}
        rows[-1] |= {"contact": _really_listed(model, data)} if on_request else {}
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def write_fields(model, overrides, lane):
    for name, values in overrides.items():
        setattr(model.opt if name.startswith("opt.") else model, name.removeprefix("opt."), values[lane])


def assert_fields_agree(model, states, nstep, overrides=None, set_constants=True, on_request=False, tolerance=1e-6):
    """Gives MuJoCo's fields."""
    options = {"set_constants": set_constants, "on_request": on_request}
    actual, expected = (f(model, states, nstep, overrides, **options) for f in (ours, theirs))
    wrong = {}
    for name in actual:
        assert actual[name].shape == expected[name].shape, name
        error, size = (
            np.abs(x).reshape(len(x), -1).max(axis=1, initial=0)
            for x in (actual[name] - expected[name], expected[name])
        )
        if not (agrees := error <= tolerance * (1 + size)).all():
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
