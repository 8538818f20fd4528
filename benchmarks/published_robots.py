"""Robots' files as they were published: whether they compile, how fast, and what simpler contacts cost. One core.

python -m benchmarks.published_robots FILE ... [--seconds 20] [--episodes 10]

The compiled rate is that of the default search, with its audits. The real environment plays that search's champion,
and `mj_step` repeats those steps. Both have every contact of the file.
"""

import argparse
import time
from pathlib import Path

import mujoco
import numpy as np

from benchmarks.table import figure, header, row
from toddle.core.console import silenced
from toddle.core.errors import InputError
from toddle.core.randomness import Stream
from toddle.engines.base import AuditFailure
from toddle.engines.choose import open_engine
from toddle.engines.gym.inline import InlineGymEngine
from toddle.experiments.champion import fresh_batch
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions, resolve
from toddle.experiments.generations.plan import search_to_end
from toddle.experiments.setup import architecture_for, settle
from toddle.lanes.llvm.machine import register_floats
from toddle.runs.store import Store
from toddle.tasks.resolve import resolve_task

TIMED_STEPS = 1500


def searched(task, engine, seconds):
    """The champion, and the search's steps a second."""
    options = EvolveOptions(seed=0, seconds=seconds, final_episodes=2, report=False)
    setup = resolve(settle(options, task, architecture_for(task, options), engine))
    search = open_search(setup, lean=True)
    engine.follow(search_to_end(search, store := Store(setup.record(), None)))
    return store.policy, search.tally.steps / search.tally.seconds


def scored(task, champion, episodes):
    """The champion's mean return in real MuJoCo, and its mean distance."""
    with InlineGymEngine(task, 1) as engine:
        outcome = engine.play(fresh_batch(champion, 0, Stream.EVALUATION, episodes))
    return outcome.returns.mean(), outcome.metrics["distance_m"].mean()


def real_rates(task, champion):
    """The steps a second of the real environment's `step`, and of `mj_step` alone."""
    with task.make_env() as env:
        robot, (seen, _), states, seconds = env.unwrapped, env.reset(seed=0), [], 0.0
        while len(states) < TIMED_STEPS:
            before = {name: getattr(robot.data, name).copy() for name in ("qpos", "qvel", "act", "qacc_warmstart")}
            action, began = champion.act(seen), time.perf_counter()
            seen, _, terminated, truncated, _ = env.step(action)
            seconds += time.perf_counter() - began
            states.append(before | {"ctrl": robot.data.ctrl.copy()})
            if terminated or truncated:
                seen, _ = env.reset()
        began = time.perf_counter()
        for state in states:
            for name, values in state.items():
                setattr(robot.data, name, values)
            mujoco.mj_step(robot.model, robot.data, robot.robot.substeps)
        return TIMED_STEPS / seconds, TIMED_STEPS / (time.perf_counter() - began)


def measure(path, seconds, episodes):
    """The ratios to the real environment and to `mj_step`, and the other cells of the robot's row."""
    began, task = time.perf_counter(), resolve_task(path)
    with open_engine(task, "native", 1) as engine:
        start_up = time.perf_counter() - began
        champion, ours = searched(task, engine, seconds)
    ratios = [ours / rate for rate in real_rates(task, champion)]
    whole, distance = scored(task, champion, episodes)
    kept = f"{whole / scored(task.searched, champion, episodes)[0]:.1%}" if task.make_simpler else "exact"
    return ratios, (f"{start_up:.0f}", figure(ours), *(f"{x:.1f}x" for x in ratios), f"{distance:.1f}", kept)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--episodes", type=int, default=10)
    asked, found = parser.parse_args(), []
    columns = "Start-up, s", "Steps a second", "Over the environment", "Over `mj_step`", "Metres", "Score kept"
    header(f"On one core with {register_floats()} lanes", "Robot", *columns)
    for path in asked.files:
        try:
            with silenced():
                ratios, cells = measure(path, asked.seconds, asked.episodes)
            found.append(ratios)
        except (InputError, AuditFailure) as refusal:
            cells = (str(refusal),)
        row(f"{path.parent.name}/{path.name}", *cells)
    if found:
        print("\nMedians: {:.1f}x the real environment, and {:.1f}x `mj_step`.".format(*np.median(found, axis=0)))


if __name__ == "__main__":
    main()
