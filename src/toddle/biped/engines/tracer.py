"""The biped as programs for the compiled engines. They come from running its own rules on lane values."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import gymnasium
import numpy as np

from toddle.biped.ids import ENTRY_POINTS
from toddle.biped.robot import Robot
from toddle.biped.rules import Episode
from toddle.biped.rules.body import Flags, Reading
from toddle.biped.simulation.modelled import ModelledBody
from toddle.biped.simulation.variation import CameraStage
from toddle.biped.tasks.walk import Biped
from toddle.core.arrays import Arrays, Floats
from toddle.lanes import where
from toddle.lanes.arrays import LaneArray, objects
from toddle.lanes.control import loop
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, UINT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.physics import RESIDUALS, Physics, obstacle
from toddle.tasks.dynamics import SEED_TYPES, Dynamics, nan_unless_finite
from toddle.tasks.events import Event
from toddle.tasks.task import Task
from toddle.tracing.environment import Traced
from toddle.tracing.errors import UnsupportedModel, Untraceable

DATA_FIELDS = ("qpos", "qvel", "qacc_warmstart")
"""All of MuJoCo's data that lasts from one move to the next."""
_WHOLE = ("angles", "changes")
"""Parts of the state that hold whole numbers, which an audit must not nudge."""


def one_row(values: Any) -> Any:
    """Return numbers or lane values as the array of one robot, which NumPy's functions take."""
    return objects(values)[None].view(LaneArray)


class LaneBody(ModelledBody):
    def __init__(
        self, robot: Robot, timestep: float, varied: bool, version: int, stage: CameraStage | None = None
    ) -> None:
        super().__init__(robot, timestep, varied, version, stage)
        self._nominal = Physics(self.model)

    def first_data(self, seed: Lane) -> Arrays:
        """Return the `DATA_FIELDS` before the robot of a 64-bit seed has settled on the floor."""
        fresh = self._nominal.reset()
        if self._stage:
            x, *rest = fresh["qpos"]
            fresh = fresh | {"qpos": objects([x + self._stage.draw(one_row([seed])[0]).start_m[0], *rest])}
        return {name: fresh[name] for name in DATA_FIELDS}

    def restore(self, seed: Lane, data: Arrays, angles: Floats, readings: Lane) -> None:
        """Take up the robot of a 64-bit seed, whose joints were last sent to `angles`, after so many readings."""
        fields = self._build(one_row([seed])[0])
        self._physics = self._nominal.varied({name: values[0] for name, values in fields.items()})
        self.data, self._targets, self.reading_number = data, self._aim(angles), readings  # type: ignore[assignment]
        # As with `stand`, what an episode makes of these before its move is overwritten.
        bodies = self.model.nbody
        self.pictured, self._places, self._axes = np.ones((1, 7)), np.zeros((1, bodies, 3)), np.ones((1, bodies, 9))

    def stand(self) -> Reading:
        """Read nothing. Standing is a move like any other, so that the program holds the physics only once."""
        return Reading(np.full((1, 3), np.nan), np.full(1, np.nan), np.zeros(1, bool))

    def move(self, angles: Floats, moving: Flags) -> Reading:
        """The compiled engines hold still the lanes whose episodes have ended, so `moving` is not needed."""
        old, new, fresh = self._targets, self._aim(angles), self._physics.reset()

        def advance(last: Arrays) -> Arrays:
            step = last["step"]
            controls = self._controls(old, new, one_row(step))[0, 0]
            data = self._physics.step({name: last[name] for name in (*DATA_FIELDS, RESIDUALS)} | {"ctrl": controls})
            earlier = where(step[0] == self.steps - self._window, last["qvel"][:3], last["earlier"])
            if self.scene:
                data["pictured"] = where(step[0] == pictured_step, data["qpos"][:7], last["pictured"])
            return data | {"step": step + 1, "earlier": earlier}

        # One loop around one step keeps the code small, though the controls change as the delay ends.
        first = self.data | {name: fresh[name] for name in (RESIDUALS, "xpos", "xmat")}
        if self.scene:
            first["pictured"], pictured_step = np.zeros(7), lane(self._pictured_step()[0], FLOAT32)
        end = _repeat(advance, first | {"step": np.zeros(1), "earlier": np.zeros(3)}, self.steps)
        self.data = {name: end[name] for name in DATA_FIELDS}
        self._places, self._axes, speeds = (one_row(end[name]) for name in ("xpos", "xmat", "qvel"))
        self._acceleration = self._mean_acceleration(one_row(end["earlier"]), speeds)
        self.diverged = self._too_fast(speeds)
        if self.scene:
            self.pictured = one_row(end["pictured"])
        return self._sense()


def _repeat(advance: Any, first: Arrays, times: int) -> Arrays:
    """Apply `advance` so many times to the arrays. Between turns only `qpos` keeps more digits than the physics has."""

    def flat(arrays: Arrays) -> list[Lane]:
        return [lane(x, FLOAT64 if name == "qpos" else FLOAT32) for name in first for x in arrays[name].flat]

    def shaped(values: Any) -> Arrays:
        numbers = iter(values)
        return {name: objects([next(numbers) for _ in like.flat]).reshape(like.shape) for name, like in first.items()}

    return shaped(map(lane, loop(lambda *values: (flat(advance(shaped(values))), True), flat(first), times)))


def trace_biped(task: Task, env: gymnasium.Env, limits: Mapping[Event, int]) -> Traced:
    """Record a biped's task in the graph, with what an audit needs. It takes the place of `trace_environment`."""
    if task.spec.name not in ENTRY_POINTS or task.spec.is_wrapped:
        raise Untraceable("it wraps or changes the biped, and only toddle's own biped tasks compile")
    biped = cast(Biped, env.unwrapped)
    if biped.camera == "rendered":
        raise Untraceable("its camera renders pixels, which only MuJoCo itself can do")
    if feature := obstacle(biped.body.model):
        raise UnsupportedModel(f"compiled physics does not support {feature}")
    assert task.spec.max_steps, "the biped's ids have a step limit"
    dynamics = biped_dynamics(biped, task.spec.max_steps)

    def read_state() -> list[Any]:
        return np.concatenate(list(real_state(biped).values())).tolist()

    def pose(state: list[Any]) -> None:
        biped.body.poses[0, -1] = state[: biped.body.model.nq]

    names = [name for name, part in real_state(biped).items() for _ in part]
    return Traced(dynamics, env, read_state, names, _same_draws, untraced_reset=None, has_physics=True, pose=pose)


def _same_draws(seed: int, search: bool) -> AbstractContextManager[Callable[[int], None]]:
    """A seed gives the same body and noise on lanes as in the real environment, so nothing need stand in."""
    return nullcontext(lambda step: None)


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
