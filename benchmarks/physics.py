"""Bare stepping of the compiled physics beside `mj_step`, on one core, with the errors.

    python benchmarks/physics.py [--robots 64] [MODEL ...]

The states come from real episodes under random controls, and are shuffled, so that each vector mixes robots that stand,
fly and lie. Errors are those of one physics step. Rates are control steps a second of processor time.
Set TODDLE_NO_AVX512=1 to measure AVX2, with 8 lanes.
"""

import argparse
import time

import gymnasium
import mujoco
import numpy as np

from toddle.biped.robot import Robot
from toddle.biped.rules.body import MOVE_SECONDS
from toddle.biped.simulation.model import mjcf
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.program import Program
from toddle.physics import Physics

MODELS = (
    "InvertedPendulum", "InvertedDoublePendulum", "Reacher", "Swimmer", "Hopper", "Walker2d", "HalfCheetah", "Ant",
    "Humanoid", "biped",
)  # fmt: skip
INPUTS = ("qpos", "qvel", "qacc_warmstart", "ctrl")
BIPED_TIMESTEP = 0.005


def load(name):
    """The model, and its physics steps in one control step."""
    if name == "biped":
        return mujoco.MjModel.from_xml_string(mjcf(Robot(), BIPED_TIMESTEP)), round(MOVE_SECONDS / BIPED_TIMESTEP)
    environment = gymnasium.make(f"{name}-v5").unwrapped
    return environment.model, environment.frame_skip


def visited_states(name, robots, moves=64):
    """The `INPUTS` before each control step of some episodes, each with shape (states, size)."""
    (model, nstep), random, rows = load(name), np.random.default_rng(0), []
    data = mujoco.MjData(model)
    for _ in range(robots):
        mujoco.mj_resetData(model, data)
        data.qvel = random.uniform(-0.1, 0.1, model.nv)
        for _ in range(moves):
            if name == "biped":
                data.ctrl = np.tile(np.radians(30) * random.integers(-1, 2, 4), 2)
                if data.xmat[1, 8] < 0.7 and data.time:  # an episode ends as the robot tips over
                    mujoco.mj_resetData(model, data)
            else:
                data.ctrl = random.uniform(*model.actuator_ctrlrange.T)
            rows.append([getattr(data, field).copy() for field in INPUTS])
            mujoco.mj_step(model, data, nstep)
    order = random.permutation(len(rows))
    return {field: np.array(values)[order] for field, values in zip(INPUTS, zip(*rows, strict=True), strict=True)}


def real_steps(model, states, nstep):
    """MuJoCo's `qpos` and `qacc` after the steps, and the seconds that they took."""
    data, qpos, qacc, seconds = mujoco.MjData(model), [], [], 0.0
    for values in zip(*states.values(), strict=True):
        for field, value in zip(states, values, strict=True):
            setattr(data, field, value)
        began = time.process_time()
        mujoco.mj_step(model, data, nstep)
        seconds += time.process_time() - began
        qpos.append(data.qpos.copy())
        qacc.append(data.qacc.copy())
    return np.array(qpos), np.array(qacc), seconds


def step_program(model, states, nstep):
    """From the columns of the states to `qpos`, `qvel` and `qacc`."""
    ends = np.cumsum([values.shape[1] for values in states.values()])

    def step(*inputs):
        data = Physics(model).step(dict(zip(states, np.split(np.array(inputs), ends[:-1]), strict=True)), nstep)
        return [*data["qpos"], *data["qvel"], *data["qacc"]]

    return Program.trace(step, [np.float32] * ends[-1])


def errors(model, states, outputs):
    """For each state, the largest error in `qpos` and the relative error in `qacc`, after one physics step."""
    qpos, qacc, _ = real_steps(model, states, 1)
    ours = np.transpose(outputs)
    relative = np.linalg.norm(ours[:, -model.nv :] - qacc, axis=1) / np.linalg.norm(qacc, axis=1)
    return np.abs(ours[:, : model.nq] - qpos).max(axis=1), relative


def measure(name, robots):
    (model, nstep), states = load(name), visited_states(name, robots)
    columns = list(np.hstack(list(states.values())).T.astype(np.float32))
    began = time.perf_counter()
    compiled = Compiled(step_program(model, states, nstep))
    compiling, ours = time.perf_counter() - began, np.inf
    for _ in range(5):
        began = time.process_time()
        compiled(columns)
        ours = min(ours, time.process_time() - began)
    theirs, count = real_steps(model, states, nstep)[2], len(columns[0])
    qpos, qacc = errors(model, states, Compiled(step_program(model, states, 1))(columns))
    print(
        f"| {name} | {count / ours:,.0f} | {count / theirs:,.0f} | {theirs / ours:.0f}x | {np.median(qpos):.0e} "
        f"| {np.quantile(qpos, 0.99):.0e} | {np.quantile(qacc, 0.99):.0e} | {compiling:.1f} s |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--robots", type=int, default=64)
    arguments = parser.parse_args()
    print("| Model | Compiled | mj_step | Ratio | qpos, median | qpos, 99% | qacc, 99% | Compiles in |")
    print("|---" * 8 + "|")
    for name in arguments.models:
        measure(name, arguments.robots)
