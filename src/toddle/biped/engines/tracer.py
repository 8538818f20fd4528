"""The biped as programs for the compiled engines. They come from running its own rules on lane values."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import gymnasium
import numpy as np

from toddle.biped.ids import ENTRY_POINTS
from toddle.biped.rules import Episode
from toddle.biped.simulation.lane_body import DATA_FIELDS, LaneBody, one_row
from toddle.biped.tasks.walk import Biped
from toddle.core.arrays import Arrays
from toddle.lanes import where
from toddle.lanes.arrays import objects
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, UINT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.physics import obstacle
from toddle.tasks.dynamics import SEED_TYPES, Dynamics, nan_unless_finite
from toddle.tasks.events import Event
from toddle.tasks.task import Task
from toddle.tracing.environment import Traced
from toddle.tracing.errors import Untraceable


def trace_biped(task: Task, env: gymnasium.Env, limits: Mapping[Event, int]) -> Traced:
    """Record a biped's task in the graph, with what an audit needs. It takes the place of `trace_environment`."""
    if task.spec.name not in ENTRY_POINTS or task.spec.is_wrapped:
        raise Untraceable("it wraps or changes the biped, and only toddle's own biped tasks compile")
    biped = cast(Biped, env.unwrapped)
    if biped.camera == "rendered":
        raise Untraceable("its camera renders pixels, which only MuJoCo itself can do")
    if feature := obstacle(biped.body.model):
        raise Untraceable(f"compiled physics does not support {feature}")
    assert task.spec.max_steps, "the biped's ids have a step limit"
    dynamics = biped_dynamics(biped, task.spec.max_steps)

    def read_state() -> list[Any]:
        return np.concatenate(list(real_state(biped).values())).tolist()

    names = [name for name, part in real_state(biped).items() for _ in part]
    return Traced(dynamics, env, read_state, names, _same_draws, untraced_reset=None, has_physics=True)


def _same_draws(seed: int, search: bool) -> AbstractContextManager[Callable[[int], None]]:
    """A seed gives the same body and noise on lanes as in the real environment, so nothing need stand in."""
    return nullcontext(lambda step: None)


_WHOLE = ("angles", "changes")
"""Parts of the state that hold whole numbers, which an audit must not nudge."""


def real_state(env: Biped) -> Arrays:
    """Return all that one move of the real environment hands to the next, each part as a flat array."""
    data = {name: getattr(env.body.physics, name)[0] for name in DATA_FIELDS}
    return _state(data, env.body.start, env.episode, env.score(env.episode, env.body))


def _state(data: Arrays, start: np.ndarray, episode: Episode, score: np.ndarray) -> Arrays:
    rules = {name: getattr(episode, name).ravel() for name in episode.carried}
    return data | rules | {"start": start[0], "score": score}


def biped_dynamics(env: Biped, max_steps: int) -> Dynamics:
    """The state is `real_state`, the observation and the metrics. `env` is reset, and must be the caller's own."""
    observation, info = env.reset(seed=0)
    body, parts = LaneBody(env.robot, env.timestep, env.varied, env.body_version, env.stage), real_state(env)
    *edges, own = np.cumsum([len(part) for part in parts.values()])
    first_metric = own + len(observation)
    types = [INT32 if name in _WHOLE else FLOAT64 for name, part in parts.items() for _ in part]
    types += [FLOAT32] * (len(observation) + len(info))
    (actions,) = env.spaces()[1].shape

    def reset(low: Lane, high: Lane) -> list[Lane]:
        first = {name: np.zeros(len(part)) for name, part in parts.items()} | body.first_data(_joined(low, high))
        return list(map(lane, [*np.concatenate(list(first.values())), *[0] * (len(types) - own)], types, strict=True))

    def step(*inputs: Lane) -> list[Lane]:
        low, high, number, *action = inputs[len(types) :]
        before = dict(zip(parts, np.split(objects(list(map(lane, inputs[:own]))), edges), strict=True))
        state, results, terminated = _move(env, body, before, _joined(low, high), number, action)
        following = list(map(lane, [*np.concatenate(list(state.values())), *results], types, strict=True))
        return [*following, state["score"][0] - before["score"][0], terminated, number >= max_steps]

    def finish(*state: Lane) -> list[Lane]:
        return [nan_unless_finite(lane(0, FLOAT32), state[own:first_metric]), *state[first_metric:]]

    return Dynamics(
        reset=Program.trace(reset, SEED_TYPES, FLOAT64),
        observe=Program.trace(lambda *state: state[own:first_metric], types),
        step=Program.trace(step, [*types, *SEED_TYPES, INT32, *[FLOAT32] * actions], FLOAT64),
        finish=Program.trace(finish, types),
        metric_names=list(info),
        settles=True,
    )


def _joined(low: Lane, high: Lane) -> Lane:
    return low.astype(UINT64) | high.astype(UINT64) << 32


def _move(
    env: Biped, body: LaneBody, before: Arrays, seed: Lane, number: Lane, action: Sequence[Lane]
) -> tuple[Arrays, list[Any], Lane]:
    """Return the next state, the observation with the metrics, and whether it terminated. Move 0 is the standing."""
    body.restore(seed, {name: before[name] for name in DATA_FIELDS}, one_row(before["angles"]), number.astype(UINT64))
    episode = env.begin(body)
    for name in episode.carried:
        setattr(episode, name, one_row(before[name].copy()).reshape(getattr(episode, name).shape))
    episode.moves = one_row(lane(number) - 1)
    episode.step(one_row([lane(value) for value in action]))
    body.start = where(number == 0, body.between_feet(), one_row(before["start"]))
    episode.start_mm = where(number == 0, episode.reading.sonar_mm, before["start_mm"])
    # Differences of float32 numbers add up exactly in float64, so that a fall leaves a return of exactly 0.
    score = objects([lane(lane(env.score(episode, body)[0], FLOAT32), FLOAT64)])
    results = [*episode.observe()[0], *(values[0] for values in env.metrics(episode, body).values())]
    return _state(body.data, body.start, episode, score), results, lane(~episode.live[0], BOOL)
