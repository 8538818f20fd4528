"""Whole searches on MuJoCo robots: compiled, beside the real engine, bare `mj_step` and EnvPool, on the same cores.

python -m benchmarks.robots [--lanes 8] [--seconds 2] [--tasks Hopper-v5 ...]

Networks are linear. Random ones come from `guess`. Evolved ones are those of a CMA-ES that goes on from a champion,
which the compiled engine evolves first. Rates count the search and any audits within it, but not its start-up or its
final scores. The two peers get random actions and run no network, which favours them.
"""

import argparse
import os
import time
from dataclasses import replace
from importlib.util import find_spec
from statistics import geometric_mean
from typing import NamedTuple

import mujoco.batch
import numpy as np

from benchmarks.table import figure, header, row
from toddle.core.console import silenced
from toddle.core.randomness import Stream
from toddle.engines.audited.returns import distance
from toddle.engines.choose import open_engine
from toddle.engines.shares import usable_cores
from toddle.experiments.champion import fresh_batch
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions, resolve
from toddle.experiments.generations.loop import run_search
from toddle.experiments.generations.plan import search_to_end
from toddle.experiments.guess import guess
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import architecture_for, settle
from toddle.experiments.timing import trial_batch
from toddle.lanes.llvm.machine import register_floats
from toddle.runs.store import Store
from toddle.tasks.resolve import resolve_task

BIPED = "toddle/BipedWalk-v0"
TASKS = (
    "InvertedPendulum-v5", "InvertedDoublePendulum-v5", "Reacher-v5", "Swimmer-v5", "Hopper-v5", "Walker2d-v5",
    "HalfCheetah-v5", "Ant-v5", "Humanoid-v5", BIPED,
)  # fmt: skip
ROBOTS_PER_CORE = 32
"""For the peers."""
MOST_COMPARED_NETWORKS = 5000
FEWEST_CHAMPION_EPISODES = 10


class Speeds(NamedTuple):
    """Steps a second. Each pair is compiled, then real."""

    random: tuple[float, float]
    evolved: tuple[float, float]
    bare: float
    envpool: float | None


def set_up(kind, task, engine, **options):
    """Without a threshold, no time goes on deciding whether the task is solved."""
    options = kind(**{"seed": 0, "hidden": (), "final_episodes": 1, "report": False} | options)
    return settle(options, task.with_spec(threshold=None), architecture_for(task, options), engine)


def guessing_rate(task, engine, seconds):
    """Also gives the mean length of an episode. The search grows until it is long enough to time."""
    samples = engine.workers
    while True:
        setup = set_up(GuessOptions, task, engine, samples=samples)
        summary = engine.follow(guess(setup, Store(setup.record(), None)))
        steps, spent = summary["total_steps"], summary["search_seconds"]
        if spent > seconds / 2:
            return steps / spent, steps / summary["total_episodes"]
        samples = int(samples * min(seconds / spent, 200))


def evolved_champion(task, engine, seconds):
    setup = resolve(set_up(EvolveOptions, task, engine, seconds=seconds))
    engine.follow(search_to_end(open_search(setup, lean=True), store := Store(setup.record(), None)))
    return store.policy


def evolving_rate(task, engine, champion, seconds):
    setup = resolve(set_up(EvolveOptions, task, engine, seconds=seconds, start_from=champion))
    search = open_search(setup, lean=True)
    engine.follow(run_search(search, Store(setup.record(), None)))
    return search.tally.steps / search.tally.seconds


def rate_of(step, seconds):
    """`step(number)` gives how many steps it has made."""
    began, steps, number = time.perf_counter(), 0, 0
    while (spent := time.perf_counter() - began) < seconds:
        steps, number = steps + step(number), number + 1
    return steps / spent


def bare_rate(task, episode_steps, seconds):
    """The robots are reset as often as those of random networks are."""
    env, count = task.make_env().unwrapped, ROBOTS_PER_CORE * usable_cores()
    random = np.random.default_rng(0)
    if task.spec.name == BIPED:
        model, substeps = env.body.model, env.body.steps
        controls = np.tile(np.radians(30) * random.integers(-1, 2, (100, count, 4)), 2)
    else:
        model, substeps = env.model, env.frame_skip
        controls = random.uniform(*model.actuator_ctrlrange.T, (100, count, model.nu))
    robots = mujoco.batch.Batch(model, count, usable_cores())

    def step(number):
        if number % round(episode_steps) == 0:
            robots.reset()
        robots.ctrl = controls[number % len(controls)]
        robots.step(nstep=substeps)
        return count

    return rate_of(step, seconds)


def envpool_rate(task, seconds):
    """Its asynchronous mode, which is its fastest. None if it is not installed, or lacks the task."""
    if task.spec.name == BIPED or not find_spec("envpool"):
        return None
    import envpool

    count = ROBOTS_PER_CORE * usable_cores()
    pool = envpool.make_gymnasium(task.spec.name, num_envs=2 * count, batch_size=count, num_threads=usable_cores())
    space = pool.action_space
    actions = np.random.default_rng(0).uniform(space.low, space.high, (100, count, *space.shape))
    pool.async_reset()

    def step(number):
        pool.send(actions[number % len(actions)], pool.recv()[-1]["env_id"])
        return count

    rate = rate_of(step, seconds)
    pool.close()
    return rate


def random_agreement(task, compiled, real, networks):
    """The count of networks, their KS distance from the real returns, and that from compiled ones of other seeds."""
    batch = trial_batch(set_up(GuessOptions, task, real), int(np.clip(networks, 2, MOST_COMPARED_NETWORKS)), 1)
    ours, again = (compiled.play(each).returns for each in (batch, replace(batch, keys=~batch.keys)))
    # Returns that differ only by float32's rounding are tied.
    distances = [distance(ours, theirs, 1e-6) for theirs in (real.play(batch).returns, again)]
    return f"{len(batch):,}", *(f"{value:.3f}" for value in distances)


def score(engine, champion, episodes):
    batch = replace(fresh_batch(champion, 0, Stream.EVALUATION, episodes), real=False)
    returns = engine.play(batch).returns
    return f"{returns.mean():,.2f} ± {returns.std(ddof=1) / np.sqrt(episodes):,.2f}"


def measure_task(name, seconds):
    """The speeds, and the cells of the task's row in the table of agreement."""
    task, began = resolve_task(name), time.perf_counter()
    with open_engine(task, "native", None) as compiled:
        start_up = time.perf_counter() - began
        with open_engine(task, "auto", None, real=True) as real:
            (ours, episode_steps), (theirs, _) = (guessing_rate(task, each, seconds) for each in (compiled, real))
            champion = evolved_champion(task, compiled, 3 * seconds)
            evolved = [evolving_rate(task, each, champion, seconds) for each in (compiled, real)]
            agreement = random_agreement(task, compiled, real, 2 * seconds * theirs / episode_steps)
            episodes = max(FEWEST_CHAMPION_EPISODES, int(seconds * evolved[1] / task.spec.max_steps))
            scores = [score(each, champion, episodes) for each in (real, compiled)]
    peers = bare_rate(task, episode_steps, seconds / 2), envpool_rate(task, seconds / 2)
    return Speeds((ours, theirs), tuple(evolved), *peers), (f"{start_up:.1f}", *agreement, *scores)


def compared(compiled, real):
    return figure(compiled / 1000), figure(real / 1000), f"{figure(compiled / real)}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--seconds", type=float, default=2, help="of each timed search; a task takes 15 times as long")
    parser.add_argument("--lanes", type=int, choices=[8], help="compile for AVX2 only, on a CPU that has AVX-512")
    arguments = parser.parse_args()
    if arguments.lanes:
        os.environ["TODDLE_NO_AVX512"] = "1"
        if register_floats() != arguments.lanes:
            parser.error(f"this CPU's registers hold {register_floats()} lanes")
    title = f"Thousands of steps a second, on {usable_cores()} cores with {register_floats()} lanes"
    kinds = [f"{kind}, {what}" for kind in ("Random", "Evolved") for what in ("compiled", "real", "ratio")]
    header(title, "Task", *kinds, "Bare `mj_step`", "EnvPool")
    speeds, agreements = {}, {}
    for name in arguments.tasks:
        with silenced():
            speeds[name], agreements[name] = measure_task(name, arguments.seconds)
        random, evolved, *peers = speeds[name]
        row(name, *compared(*random), *compared(*evolved), *(figure(rate / 1000) if rate else "" for rate in peers))
    for kind in ("random", "evolved"):
        ratios = [np.divide(*getattr(each, kind)) for each in speeds.values()]
        print(f"\nGeometric mean for {kind} networks: {figure(geometric_mean(ratios))}x.")
    if not find_spec("envpool"):
        print("\nEnvPool is not installed.")
    columns = "Networks", "KS distance", "KS by chance", "Champion, real", "Champion, compiled"
    header("Agreement with MuJoCo, with standard errors", "Task", "Compiling and first audit, s", *columns)
    for name, cells in agreements.items():
        row(name, *cells)


if __name__ == "__main__":
    main()
