"""Real episodes in the environment that was traced, and compiled steps from their states, as rows of one table."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import count
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.core.arrays import Floats, Integers, Keys
from toddle.core.errors import foreign_frames
from toddle.engines.base import Batch
from toddle.engines.compiled.environments import CompiledEnvironments
from toddle.engines.compiled.episode import FIRST_POLICY_DRAW
from toddle.lanes.interpreter import interpret
from toddle.lanes.operations import INT32
from toddle.lanes.program import Program
from toddle.lanes.random import LaneRandom
from toddle.policy.inputs_outputs import decoder, flattener, one_by_one, perturb
from toddle.policy.network import Networks
from toddle.tasks.dynamics import SEED_TYPES, StepResult, seed_halves
from toddle.tasks.events import Event, Place
from toddle.tasks.global_random import seed_globals
from toddle.tasks.task import Task
from toddle.tasks.trial.episodes import LONGEST_UNLIMITED_EPISODE
from toddle.tracing.environment import Traced
from toddle.tracing.episodes.pool import pool_number
from toddle.tracing.episodes.real import reset_for_pool, unnoticed
from toddle.tracing.objects.copies import reachable
from toddle.tracing.paths.templates import Misfit

Actor = Callable[[int, Floats], np.ndarray | None]
"""It drives an audited episode. A step's number from 1 and the flat observation give the action, or None to stop."""
REWARD = 0
"""The reward is the first column."""
_NOISY_STEPS_AT_ONCE = 1000
_GUESSES = "qacc_warmstart"
"""This field only saves MuJoCo's solver some work, so it need not agree."""


class Disagreement(Exception):
    """Compiled code and the real environment differ. The text says where."""

    @property
    def sentence(self) -> str:
        return f"Its compiled copy failed the audit: {self}."


class Moment(NamedTuple):
    """The real environment after its reset or a step."""

    state: list[Any]
    seen: Floats
    action: Floats
    result: StepResult[float]
    metrics: list[Any]
    """None stands for one that is missing."""
    lines: frozenset[Place]
    """The user's lines that ran. They are watched only while the environment's own generators draw."""


class Starts(NamedTuple):
    """Compiled steps to take. Each array has an entry for each step."""

    state: list[np.ndarray]
    seeds: Keys
    lengths: Integers
    actions: Floats

    def picked(self, steps: Integers) -> Starts:
        return Starts([x[steps] for x in self.state], self.seeds[steps], self.lengths[steps], self.actions[steps])


class CompiledRows(NamedTuple):
    rows: Floats
    event_words: Integers


def is_sound(events: list[Event]) -> bool:
    """Code that has run out of room or met an error is not compared, since its engine acts on that first."""
    return all(event.kind == "branch" for event in events)


class Replays:
    """Plays real and compiled steps into one table: the `StepResult`, the observation, the state and the metrics."""

    def __init__(self, task: Task, traced: Traced) -> None:
        self.task, self.traced, self.dynamics = task, traced, traced.dynamics
        self._flatten = flattener(task.observation_space)
        seen = [f"number {place} of the observation" for place in range(task.input_space.size)]
        seen += [f"number {place} of the action mask" for place in range(task.action_space.size * task.spec.mask)]
        self.names = ["the reward", "`terminated`", "`truncated`", *seen]
        self.first_state = len(self.names)
        self.names += [*traced.state_names, *self.dynamics.metric_names]
        self.reset_columns = len(self.names) - len(self.dynamics.metric_names) * (not self.dynamics.interface)
        """So many columns are compared after a reset."""
        self.sets = [self.first_state + places for places in traced.sets]
        """Columns whose rows are a set's members, in any order."""
        self.draws_in_reset = _reads_the_seed(self.dynamics.reset, 0)
        self.draws_in_steps = _reads_the_seed(self.dynamics.step, len(self.dynamics.state_types))

    def where(self, column: int, is_step: bool = True) -> str:
        """Return the user's lines that compute a column, in brackets, or nothing if there are none."""
        lines = self.traced.lines_of(column, is_step)
        return f" ({'; '.join(map(str, lines))})" if lines else ""

    def play(
        self,
        actor: Actor,
        seed: int,
        own_draws: bool = False,
        steps: int | None = None,
        reads_state: bool = True,
        are_enough: Callable[[list[Moment]], bool] = lambda moments: False,
    ) -> list[Moment]:
        """Play a real episode, or its first `steps`, or until its moments `are_enough`. Raises `Disagreement`.

        It draws the random numbers of the compiled episode with that seed, or with `own_draws` its own.
        """
        limit = self.task.spec.max_steps or LONGEST_UNLIMITED_EPISODE
        try:
            with unnoticed(), ExitStack() as stack:
                moments: list[Moment] = []
                for moment in self._play(actor, seed, own_draws, limit if steps is None else min(steps, limit), stack):
                    moments.append(moment._replace(state=self.traced.read_state()) if reads_state else moment)
                    if are_enough(moments):
                        break
                return moments
        except Misfit as misfit:
            column = self.first_state + misfit.args[0]
            what = f"the real {self.names[column]} took a value or a shape that tracing did not foresee"
            raise Disagreement(what + self.where(column)) from None
        except Exception as error:  # The real engine will show it, if it is the environment's own.
            lines = [f" ({Place(frame.filename, frame.lineno or 0)})" for frame in foreign_frames(error)[-1:]]
            raise Disagreement(
                f"a real episode raised {type(error).__name__}: {error!s:.100}{''.join(lines)}"
            ) from None

    def _play(self, actor: Actor, seed: int, own_draws: bool, steps: int, stack: ExitStack) -> Iterator[Moment]:
        traced, watched = self.traced, self.traced.coverage if own_draws else None
        (observation, info), begin_draws, ran = self._reset(seed, own_draws, stack)
        result, metrics = StepResult(0.0, False, False), self._metrics(info) if self.dynamics.interface else []
        yield (moment := Moment([], self._seen(observation), np.empty(0), result, metrics, ran))
        if traced.has_physics:
            stack.enter_context(converging(traced.env))
        lines = stack.enter_context(watched[1].watching()) if watched and steps else set()
        for number in range(1, steps + 1):
            if moment.result.terminated or moment.result.truncated or (action := actor(number, moment.seen)) is None:
                return
            numbers = np.asarray(action, self.dynamics.action_type)[None]
            action = one_by_one(self.task.action_space, numbers.astype(action.dtype))[0]
            begin_draws(number)
            lines.clear()
            observation, reward, terminated, truncated, info = traced.env.step(action)
            ran = frozenset(lines)
            result = StepResult(np.asarray(reward, float).item(), bool(terminated), bool(truncated))
            yield (moment := Moment([], self._seen(observation), numbers.ravel(), result, self._metrics(info), ran))

    def _reset(
        self, seed: int, own_draws: bool, stack: ExitStack
    ) -> tuple[Any, Callable[[int], None], frozenset[Place]]:
        """Return what `reset` gave, a function that begins a step's draws, and the lines that were seen to run."""
        traced, pooled = self.traced, self.traced.untraced_reset is not None
        if own_draws:
            # The real engine seeds this episode in the same way.
            seed_globals(seed)
            with traced.coverage[0].watching() if traced.coverage else nullcontext(set[Place]()) as ran:
                first = traced.env.reset(seed=self.task.reset_seeds(np.array([seed], np.uint64))[0])
            return first, lambda step: None, frozenset(ran)
        if pooled:
            first = reset_for_pool(traced.env, int(pool_number(np.array([seed], np.uint64))[0]))
        begin_draws = stack.enter_context(traced.shared_draws(seed, search=pooled))
        if not pooled:
            begin_draws(0)
            first = traced.env.reset(seed=seed % 2**self.task.seed_bits if self.task.reproducible else None)
        return first, begin_draws, frozenset()

    def _seen(self, observation: Any) -> Floats:
        return np.array(self._flatten(observation), np.float32)

    def _metrics(self, info: Any) -> list[Any]:
        if interface := self.dynamics.interface:
            return [number for entry in interface.info for number in entry.columns(info)]
        found = (info.get(name) for name in self.dynamics.metric_names)
        return [x if isinstance(x, int | float | np.number | np.bool_) else None for x in found]

    def real_rows(self, moments: list[Moment], is_step: bool) -> tuple[Floats, np.ndarray]:
        """Return a row for each moment, and where the real environment has no such number."""

        def row(moment: Moment) -> list[Any]:
            return [*moment.result, *moment.state, *moment.metrics]

        columns, first = list(zip(*map(row, moments), strict=True)), len(StepResult._fields)
        rows = np.array([_filled(column, np.nan) for column in columns], float).T
        absent = np.isnan(rows)
        for place in np.flatnonzero(absent.any(axis=0)).tolist():
            absent[:, place] = _is_absent(columns[place]) or [number is None for number in columns[place]]
        guesses = [first + place for place, name in enumerate(self.traced.state_names) if name == _GUESSES]
        rows[:, guesses], absent[:, guesses] = np.nan, True
        seen = np.array([moment.seen for moment in moments])
        return (
            np.hstack([rows[:, :first], seen, rows[:, first:]]),
            np.hstack([absent[:, :first], np.zeros(seen.shape, bool), absent[:, first:]]),
        )

    def starts(self, moments: list[Moment], seed: int) -> Starts:
        """Return what compiled code needs to repeat each of the real steps."""
        columns = zip(*(moment.state for moment in moments[:-1]), strict=True)
        state = [_filled(column, 0) for column in columns]
        actions = np.array([moment.action for moment in moments[1:]])
        return Starts(state, np.full(len(actions), seed, np.uint64), np.arange(len(actions)), actions)

    def compiled_resets(self, seeds: Keys) -> CompiledRows:
        environments = CompiledEnvironments(self.dynamics, len(seeds))
        environments.reset(seeds)
        return self._rows(environments, np.zeros((len(StepResult._fields), len(seeds))), is_step=False)

    def compiled_steps(self, starts: Starts) -> CompiledRows:
        environments = CompiledEnvironments(self.dynamics, len(starts.seeds))
        environments.restore(starts.state, starts.seeds, starts.lengths)
        return self._rows(environments, environments.step(starts.actions), is_step=True)

    def _rows(self, environments: CompiledEnvironments, result: Iterable[np.ndarray], is_step: bool) -> CompiledRows:
        report, state = environments.report(), environments.state(len(self.traced.state_names))
        columns = [*result, environments.observations(), *state, report.metrics]
        rows = np.column_stack(columns).astype(float)
        return CompiledRows(rows if is_step else rows[:, : self.reset_columns], report.event_words)

    def events(self, compiled: CompiledRows, rows: Any = slice(None)) -> list[Event]:
        return self.dynamics.events.found_in(compiled.event_words[rows])

    def telling_column(self, wrong: np.ndarray) -> int:
        """Choose a wrong column to name. A variable of the state says more than what is computed from it."""
        return int(np.argmax(wrong * (1 + (np.arange(len(wrong)) >= self.first_state))))


def _is_absent(column: tuple[Any, ...]) -> bool:
    """Most of a large state is lists' spare room, where no moment has a number."""
    return column[0] is None and column.count(None) == len(column)


def _filled(column: tuple[Any, ...], filler: float) -> np.ndarray:
    if _is_absent(column):
        return np.full(len(column), filler)
    return np.array([filler if number is None else number for number in column])


def _reads_the_seed(program: Program, first_input: int) -> bool:
    return any(each.operation == "input" and each.detail == first_input for each in program.instructions)


@contextmanager
def converging(env: gymnasium.Env) -> Iterator[None]:
    """For a while the environment's models use Newton's method, as the compiled physics does.

    All of MuJoCo's solvers seek the same forces, but Humanoid's, which is PGS, stops several per cent short of them in
    about 1 step of 100 while it stands. Whether that matters is for the comparison of returns, with the model's own.
    """
    import mujoco

    with ExitStack() as undo:
        for model in reachable(env).values():
            if isinstance(model, mujoco.MjModel):
                undo.callback(setattr, model.opt, "solver", model.opt.solver)
                model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        yield


def network_actor(task: Task, genome: Batch, seed: int) -> Actor:
    """Return an actor for one episode. It acts as a batch's only genome does in the compiled episode of that seed."""
    space, network, decode = task.action_space, Networks(genome.architecture, 1), decoder(task.action_space)
    network.load(slice(None), genome.drawn(), genome.scaling)
    noise = _policy_noise(seed, space.size) if genome.architecture.stochastic else None

    def act(number: int, seen: Floats) -> np.ndarray | None:
        if not np.isfinite(raw := network.forward(seen[None, : genome.architecture.inputs])).all():
            return None
        return decode(task.only_allowed(raw if noise is None else perturb(space, raw, next(noise)), seen))[0]

    return act


def _policy_noise(seed: int, outputs: int) -> Iterator[Floats]:
    """Yield the uniform numbers with which a stochastic policy draws each step's action on lanes."""

    def draws(low: Any, high: Any, number: Any) -> Any:
        return LaneRandom((low, high), number, FIRST_POLICY_DRAW).random(outputs)

    program = Program.trace(draws, [*SEED_TYPES, INT32])
    for first in count(1, _NOISY_STEPS_AT_ONCE):
        inputs = [*seed_halves(seed), np.arange(first, first + _NOISY_STEPS_AT_ONCE)]
        yield from np.column_stack(interpret(program, inputs))
