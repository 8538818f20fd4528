"""The checks of `toddle check-task`.

A native task must keep its own declarations, compile faithfully, and agree with its twin. An ordinary environment is
compiled, and then searched and audited as in a run.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.analysis.wording import counted, exactly
from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.randomness import derive
from toddle.core.rounding import to_digits
from toddle.engines.audited.engine import AuditedEngine
from toddle.engines.base import AuditFailure, Batch, Engine
from toddle.engines.choose import open_engine
from toddle.engines.compiled.environments import step_on_lanes
from toddle.engines.gym.player import GymPlayer
from toddle.experiments.costs import MINUTE_OF_OPERATIONS
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions, resolve
from toddle.experiments.generations.plan import search_to_end
from toddle.experiments.guess import guess
from toddle.experiments.options import GuessOptions, SearchOptions
from toddle.experiments.payoff import Payoff
from toddle.experiments.setup import Setup, architecture_for, settle
from toddle.experiments.timing import measure_rate
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.runs.store import Store
from toddle.tasks.dynamics import native_dynamics
from toddle.tasks.native import NativeEnv, NativeTask
from toddle.tasks.task import Task
from toddle.tracing import POOL_SIZE

_STEPS = 2000
_TOLERANCE = 1e-4
"""Relative to a number's usual size. float32 keeps seven digits, and a step's arithmetic costs one or two."""
_SHARE_AT_EDGES = 0.002
"""A state within rounding of a wall or a goal may fall on either side."""
_SIGNIFICANCE = 0.001
_SEARCH_OPERATIONS, _EVOLVING_EPISODES, _SCORING_SECONDS = MINUTE_OF_OPERATIONS / 30, 20_000, 0.5
"""What each brief search of an ordinary environment may take, and each of its scores on real episodes."""


class Check(NamedTuple):
    name: str
    passed: bool | None
    """None when it could not be made."""
    detail: str


class _Step(NamedTuple):
    state: Floats
    action: Any
    result: Floats
    """The next observation, the reward, and whether the episode ended."""


def check_task(task: Task, twin: Task | None = None) -> Iterator[Check]:
    native = task.native
    if native is None:
        raise InputError(f"{task.spec.name} is not a native task, so it takes no --twin. See docs/native-tasks.md.")
    own = replace(task, make_env=lambda: gymnasium.wrappers.TimeLimit(NativeEnv(native), task.spec.max_steps or 1))
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)
    with open_engine(task, "native", None) as engine:
        batch = Batch(network, Guesses(network, "normal", 1.0, 0, range(200)), derive(0, range(200)), 1)
        compiled = engine.play(batch).returns[:, 0]
    failures = int(np.isnan(compiled).sum())
    yield Check("Compiles, and stays finite", not failures, f"{failures} of 200 random networks' episodes failed")

    steps = _walk(own.make_env())
    space = native.observation_space
    outside = sum(not space.contains(step.result[:-2].astype(space.dtype).reshape(space.shape)) for step in steps)
    yield Check("Observations stay in their space", not outside, f"{outside} of {len(steps):,} were outside")
    again = _walk(own.make_env())
    repeats = all(np.array_equal(a.result, b.result, equal_nan=True) for a, b in zip(steps, again, strict=True))
    yield Check("A seed repeats an episode", repeats, "all chance must come from `random`, all memory from the state")
    yield _same_steps("Compiled steps equal plain ones", task, steps)
    yield _same_returns("Compiled returns match plain ones", own, batch, compiled)
    if twin:
        same_terms = twin.action_space == task.action_space and twin.spec.max_steps == task.spec.max_steps
        same_terms &= twin.observation_space.size == task.observation_space.size
        yield Check("The twin has the same spaces and step limit", same_terms, twin.spec.name)
        if same_terms:
            yield _same_starts(own, twin)
            yield _same_steps("Compiled steps equal the twin's", task, _walk(twin.make_env()))
            yield _same_returns("Compiled returns match the twin's", twin, batch, compiled)


def _walk(env: gymnasium.Env) -> list[_Step]:
    """Play random actions, each held for a while so that the walk gets far."""
    random, space, steps = np.random.default_rng(0), deepcopy(env.action_space), []
    space.seed(0)
    action, _ = space.sample(), env.reset(seed=0)
    for _ in range(_STEPS):
        action = space.sample() if random.random() < 0.1 else action
        state = np.array(getattr(env.unwrapped, "state", ()), float).ravel()
        observation, reward, terminated, truncated, _ = env.step(action)
        steps.append(_Step(state, action, np.array([*np.ravel(observation), reward, terminated], float)))
        if terminated or truncated:
            env.reset()
    return steps


def _is_noisy(native: NativeTask) -> bool:
    env = NativeEnv(native)
    env.reset(seed=0)
    before = env.np_random.bit_generator.state
    env.step(env.action_space.sample())
    return env.np_random.bit_generator.state != before


def _same_steps(name: str, task: Task, steps: list[_Step]) -> Check:
    assert task.native
    if _is_noisy(task.native):
        return Check(name, None, "its steps are random, so only distributions can be compared")
    states, actions, expected = (np.array(column, float).reshape(len(steps), -1) for column in zip(*steps, strict=True))
    if states.shape[1] != len(task.native.reset(np.random.default_rng(0))):
        return Check(name, None, "it has no `state` attribute of the same length")
    errors = np.abs(step_on_lanes(native_dynamics(task.native), states, actions) - expected) / (
        np.abs(expected).mean(axis=0) + 1e-6
    )
    wrong = ~(errors <= _TOLERANCE).all(axis=1)
    detail = f"{wrong.sum()} of {len(steps):,} steps differ"
    if wrong.mean() > _SHARE_AT_EDGES:
        detail += f", first from state {states[wrong][0].round(4)} with action {actions[wrong][0].round(4)}"
    return Check(name, bool(wrong.mean() <= _SHARE_AT_EDGES), detail)


def _same_starts(task: Task, twin: Task) -> Check:
    envs = task.make_env(), twin.make_env()
    ours, theirs = (np.array([np.ravel(env.reset(seed=seed)[0]) for seed in range(1000)]) for env in envs)
    return _alike("Starts match the twin's", ours, theirs)


def _same_returns(name: str, task: Task, batch: Batch, compiled: Floats) -> Check:
    plain = GymPlayer(task).play(batch, range(len(batch)), slots=50).returns
    return _alike(name, compiled[:, None], plain[:, None])


def _alike(name: str, ours: Floats, theirs: Floats) -> Check:
    """Compare each column by Kolmogorov and Smirnov's test, after rounding away what float32 cannot hold."""
    from scipy.stats import ks_2samp

    unit = _TOLERANCE * (np.abs(np.nan_to_num(theirs)).mean(axis=0) + 1e-6) * np.pi
    test = ks_2samp(*(np.nan_to_num(np.rint(values / unit)) for values in (ours, theirs)), method="asymp")
    passed = bool(test.pvalue.min() * ours.shape[1] > _SIGNIFICANCE)
    return Check(name, passed, f"Kolmogorov-Smirnov distance {test.statistic.max():.3f} on {len(ours):,} episodes")


def check_compiling(task: Task) -> Iterator[Check]:
    """Say what a run that is large enough to compile would do, and how large that is."""
    payoff = Payoff.of(task)
    with open_engine(task, "auto", None) as engine:
        if not isinstance(engine, AuditedEngine):
            yield Check("Compiles", False, f"{engine.reason} It runs on the {engine.name} engine")
            return
        failure = speed = None
        try:
            speed = _speed(_search_briefly(engine, payoff), engine.real)
        except AuditFailure as error:
            failure = error
        traced, audit, work = engine.traced, engine.audit, engine.start_up_work
    names = ", ".join(dict.fromkeys(traced.state_names)) or "nothing"
    size = f"a step takes about {traced.dynamics.operations:,.0f} operations"
    yield Check("Compiles", True, f"{size}, on a state of {counted(len(traced.state_names), 'number')} in {names}")
    if traced.untraced_reset:
        detail = f"episodes begin from a pool of {POOL_SIZE:,} real resets, because {traced.untraced_reset}"
        yield Check("Its reset compiles", None, detail)
    else:
        yield Check("Its reset compiles", True, "every episode has an initial state of its own")
    agrees = "Agrees with the real environment"
    if speed is None:
        yield Check(agrees, False, f"{failure} A run would start again in the real environment")
        return
    yield Check(agrees, True, f"in steps and returns, on {audit.episodes:,} episodes of a brief guess and evolve run")
    yield Check("Speed", True, speed)
    episodes, seconds = payoff.smallest_job(traced.untraced_reset is not None, work)
    yield Check("auto compiles it", True, f"from about {_about(episodes)} episodes, or --seconds {math.ceil(seconds)}")


def _search_briefly(engine: AuditedEngine, payoff: Payoff) -> Setup:
    """Play the default runs of guess and evolve for a few seconds each. Return the setup of the first.

    A search meets deals, states and branches that the audit before it does not.
    """
    task = engine.task
    scored = int(np.clip(_SCORING_SECONDS / payoff.episode_seconds(task.spec.max_steps), 5, engine.fresh_episodes))

    def set_up[Options: SearchOptions](options: Options) -> Setup[Options]:
        return settle(options.changed(seed=0, final_episodes=scored), task, architecture_for(task, options), engine)

    guessing = set_up(GuessOptions())
    steps, options = guessing.costs.steps_within(_SEARCH_OPERATIONS), guessing.options
    samples = int(np.clip(steps / payoff.usual_steps / options.episodes, 1, options.samples))
    guessing = guessing.with_options(samples=samples)
    engine.follow(guess(guessing, Store(guessing.record(), None), decide=False))
    # With no threshold, it plays no further real episodes to show that the task is solved.
    evolving = set_up(EvolveOptions(budget=_EVOLVING_EPISODES, budget_steps=steps))
    evolving = resolve(evolving.with_options(threshold=None))
    engine.follow(search_to_end(open_search(evolving, lean=True), Store(evolving.record(), None)))
    return guessing


def _speed(guessing: Setup, real_engine: Engine) -> str:
    compiled, real = (
        measure_rate(setup, setup.costs.affordable(1, 16), real=False)[0].step_seconds
        for setup in (guessing, replace(guessing, engine=real_engine))
    )
    ratio = f"{_about(real / compiled)}x the real environment's {_about(1 / real)}"
    return f"random linear networks play about {_about(1 / compiled)} steps a second, which is {ratio}"


def _about(value: float) -> str:
    return exactly(to_digits(value))
