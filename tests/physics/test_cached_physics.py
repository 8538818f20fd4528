"""Recorded physics comes from the cache only for the same model, and is then what recording would give."""

import copy
import ctypes
import subprocess
import sys
from operator import attrgetter

import mujoco
import numpy as np
import pytest

from benchmarks.physics import load
from toddle.lanes.cache import encoded
from toddle.lanes.program import Program
from toddle.physics import Physics, interface

PENDULUM = """<mujoco><worldbody><geom type="plane" size="0 0 1"/><site name="top"/>
  <body pos="0 0 1"><joint name="j" axis="0 1 0" range="-1 1"/><geom name="a" pos="0.5 0 0" size="0.1"/></body>
</worldbody><actuator><motor joint="j"/></actuator></mujoco>"""


@pytest.fixture(autouse=True)
def traced(tmp_path, monkeypatch):
    """Starts with an empty cache, and lists the stages that are traced."""
    monkeypatch.setenv("TODDLE_CACHE", str(tmp_path / "cache"))
    stages, trace = [], Physics._trace
    monkeypatch.setattr(Physics, "_trace", lambda self, stage, *rest: stages.append(stage) or trace(self, stage, *rest))
    return stages


def recorded(model, nstep=1, float_type=np.float32, overrides=lambda x: {}, set_constants=True, speed=lambda x: x):
    def step(x):
        physics = Physics(model, float_type=float_type).varied(overrides(x), set_constants)
        data = physics.rne_post_constraint(physics.step({"qpos": [x] * model.nq, "qvel": [speed(x)] * model.nv}, nstep))
        return [value for values in data.values() for value in values.flat]

    program = Program.trace(step, [np.float32])
    return encoded(program), program.operations


def test_a_hit_is_the_graph_that_recording_gives_without_any_cache(traced, monkeypatch):
    hopper = load("Hopper")[0]
    missed = recorded(hopper, 4)
    assert recorded(load("Hopper")[0], 4) == missed
    assert len(traced) == 3
    monkeypatch.setattr(interface, "cached_program", lambda key, record: record())
    assert recorded(hopper, 4) == missed


def test_each_other_way_to_step_a_model_has_an_entry_of_its_own(traced, monkeypatch):
    model = mujoco.MjModel.from_xml_string(PENDULUM)
    cases = [
        {},
        {"nstep": 2},
        {"float_type": np.float64},
        {"speed": lambda x: 1.0},
        {"speed": lambda x: x + 1},
        {"overrides": lambda x: {"dof_damping": [x]}},
        {"overrides": lambda x: {"dof_damping": [0.5]}},
        {"overrides": lambda x: {"jnt_stiffness": [0.5]}},
        {"overrides": lambda x: {"opt.gravity": [0.0, 0.0, x]}},
        {"overrides": lambda x: {"opt.gravity": [x, 0.0, 0.0]}},
        {"overrides": lambda x: {"body_mass": [0.0, x]}},
        {"overrides": lambda x: {"body_mass": [0.0, x]}, "set_constants": False},
    ]
    graphs = [recorded(model, **case) for case in cases]
    assert traced.count(interface._step) == len(cases)
    monkeypatch.setenv("TODDLE_CACHE", "off")
    assert [recorded(model, **case) for case in cases] == graphs


def test_a_changed_model_option_or_mujoco_is_recorded_anew(traced, monkeypatch):
    model = mujoco.MjModel.from_xml_string(PENDULUM)
    graphs = [recorded(model)]
    model.dof_damping[0] = 0.1
    graphs.append(recorded(model))
    model.opt.timestep *= 2
    graphs.append(recorded(model))
    monkeypatch.setattr(mujoco, "__version__", "99.0.0")
    assert graphs[0] != graphs[1] != graphs[2] == recorded(model)
    assert traced.count(interface._step) == 4


def test_the_least_change_to_any_field_of_a_model_changes_its_key():
    extra = """<tendon><fixed><joint joint="j" coef="1"/></fixed></tendon><sensor><jointpos joint="j"/></sensor>
      <contact><pair geom1="a" geom2="floor"/><exclude body1="world" body2="b"/></contact></mujoco>"""
    text = PENDULUM.replace("<geom type", '<geom name="floor" type').replace("<body ", '<body name="b" ')
    model, random = mujoco.MjModel.from_xml_string(text.replace("</mujoco>", extra)), np.random.default_rng(0)
    arrays = [name for name in dir(model) if isinstance(getattr(model, name), np.ndarray)]
    names = [name for name in arrays if getattr(model, name).size and not name.startswith("_")]
    names += [f"opt.{name}" for name in dir(model.opt) if not name.startswith("_")]
    keys = {interface._digest_of(model), interface._digest_of(copy.copy(model))}
    assert len(keys) == 1
    for name in names * 3:
        changed = copy.copy(model)
        values = np.asarray(attrgetter(name)(changed))
        ctypes.c_uint8.from_address(values.ctypes.data + int(random.integers(values.size)) * values.itemsize).value ^= 1
        if not values.ndim:
            setattr(changed.opt, name.removeprefix("opt."), values.item())
        assert interface._digest_of(changed) not in keys, name
    assert len(names) > 200


def test_a_second_process_compiles_nothing_and_gets_the_same_bits(tmp_path):
    """It uses recorded physics, subroutines and bursts, all at other addresses, and is audited like the first."""
    script = """
import sys
import toddle
from toddle.engines.compiled import subroutines
from toddle.lanes import cache
subroutines._MOST_INLINED_INSTRUCTIONS = 0
if sys.argv[1] == "second":
    cache._write = lambda *_: sys.exit("an entry was missed")
run = toddle.evolve("InvertedPendulum-v5", engine="native", workers=1, generations=2, final_episodes=2, seed=1)
print(run.policy.genome.tobytes().hex(), run.summary["total_steps"], run.summary["audit"]["episodes"])
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script, name]) for name in ("first", "second"))
    assert first == second
    assert len(list((tmp_path / "cache/compiled").iterdir())) > 4
