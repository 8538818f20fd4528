"""Real episodes in the environment that was traced, and compiled steps from their states, as rows of one table."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import foreign_frames
from toddle.engines.base import Batch
from toddle.engines.compiled.episode import FIRST_POLICY_DRAW
from toddle.engines.compiled.subroutines import is_large, run_step
from toddle.lanes.interpreter import interpret
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.operations import INT32
from toddle.lanes.program import Program
from toddle.lanes.random import LaneRandom
from toddle.policy.inputs_outputs import decoder, flattener, one_by_one, perturb
from toddle.policy.network import Networks
from toddle.tasks.dynamics import SEED_TYPES
from toddle.tasks.global_random import seed_globals
from toddle.tasks.task import Task
from toddle.tasks.trial.episodes import LONGEST_UNLIMITED_EPISODE
from toddle.tracing.environment import Traced
from toddle.tracing.episodes.pool import pool_number
from toddle.tracing.episodes.real import reset_for_pool, unnoticed
from toddle.tracing.episodes.state import Misfit
from toddle.tracing.errors import Place
from toddle.tracing.paths.trace import Event

REWARD = 0
"""The first column."""
_GUESSES = "qacc_warmstart"
"""It only saves MuJoCo's solver some work, so it need not agree."""


class Disagreement(Exception):
    """The text says what differed."""


class Moment(NamedTuple):
    """The real environment after its reset or a step."""

    state: list[Any]
    seen: Floats
    action: Floats
    reward: float
    ended: bool
    info: dict[Any, Any]
    lines: frozenset[Place]
    """Those that ran. They are watched only with the environment's own luck."""


def is_sound(events: list[Event]) -> bool:
    """Code that has run out of room or met an error is not compared, since its engine acts on that first."""
    return all(event.kind == "branch" for event in events)


def halves(seeds: Any) -> list[Any]:
    """Seeds as compiled programs take them."""
    return [seeds % 2**32, seeds >> 32]


class Replays:
    """The table's columns are the reward, the end, the observation, the state and the metrics."""

    def __init__(self, task: Task, traced: Traced) -> None:
        self.task, self.traced, self.dynamics = task, traced, traced.dynamics
        self._flatten, self._decode = flattener(task.observation_space), decoder(task.action_space)
        seen = [f"number {place} of the observation" for place in range(task.observation_space.size)]
        self.first_state = 2 + len(seen)
        self.names = ["the reward", "the end", *seen, *traced.state_names, *traced.metric_names]
        self.sets = [self.first_state + places for places in traced.sets]
        """Columns whose rows are a set's members, in any order."""
        self.draws_in_reset = _reads_the_seed(self.dynamics.reset, 0)
        self.draws_in_steps = _reads_the_seed(self.dynamics.step, len(self.dynamics.state_types))

    def where(self, column: int, is_step: bool = True) -> str:
        """The user's lines that compute a column, in brackets. It is empty if there are none."""
        lines = self.traced.lines_of(column, is_step)
        return f" ({'; '.join(map(str, lines))})" if lines else ""

    def play(
        self, genome: Batch, seed: int, own_luck: bool = False, steps: int | None = None, reads_state: bool = True
    ) -> list[Moment]:
        """An episode of a batch of one genome, or its first `steps`. Raises `Disagreement`.

        It has the luck of the compiled episode with that seed. With `own_luck` its real generators draw instead.
        """
        limit = self.task.spec.max_steps or LONGEST_UNLIMITED_EPISODE
        try:
            with unnoticed(), ExitStack() as stack:
                moments = self._play(genome, seed, own_luck, limit if steps is None else min(steps, limit), stack)
                return [x._replace(state=self.traced.read_state()) if reads_state else x for x in moments]
        except Misfit as misfit:
            column = self.first_state + misfit.args[0]
            what = f"the real {self.names[column]} took a value or a shape that tracing did not foresee"
            raise Disagreement(what + self.where(column)) from None
        except Exception as error:  # The real engine will show it, if it is the environment's own.
            lines = [f" ({Place(frame.filename, frame.lineno or 0)})" for frame in foreign_frames(error)[-1:]]
            raise Disagreement(
                f"a real episode raised {type(error).__name__}: {error!s:.100}{''.join(lines)}"
            ) from None

    def _play(self, genome: Batch, seed: int, own_luck: bool, steps: int, stack: ExitStack) -> Iterator[Moment]:
        traced, space, network = self.traced, self.task.action_space, Networks(genome.architecture, 1)
        network.load(slice(None), genome.drawn(), genome.scaling)
        noise = _policy_noise(seed, steps, space.size) if genome.architecture.stochastic and steps else None
        watched = traced.coverage if own_luck else None
        observation, begin_draws, ran = self._reset(seed, own_luck, stack)
        yield (moment := Moment([], self._seen(observation), np.empty(0), 0.0, False, {}, ran))
        if traced.has_physics:
            from toddle.engines.audited.solver import converging

            stack.enter_context(converging(traced.env))
        lines = stack.enter_context(watched[1].watching()) if watched and steps else set()
        for number in range(1, steps + 1):
            if moment.ended or not np.isfinite(raw := network.forward(moment.seen[None])).all():
                return
            actions = self._decode(raw if noise is None else perturb(space, raw, noise[number - 1]))
            # Compiled steps take their actions in float32.
            numbers = actions.astype(np.float32)
            begin_draws(number)
            lines.clear()
            action = one_by_one(space, numbers.astype(actions.dtype))[0]
            observation, reward, terminated, truncated, info = traced.env.step(action)
            paid, ended, ran = np.asarray(reward, float).item(), bool(terminated or truncated), frozenset(lines)
            seen = self._seen(observation)
            yield (moment := Moment([], seen, numbers.ravel(), paid, ended, dict(info), ran))

    def _reset(
        self, seed: int, own_luck: bool, stack: ExitStack
    ) -> tuple[Any, Callable[[int], None], frozenset[Place]]:
        """Gives the observation, a function that begins a step's draws, and the lines that were seen to run."""
        traced, pooled = self.traced, self.traced.untraced_reset is not None
        if own_luck:
            # The real engine seeds this episode in the same way.
            seed_globals(seed)
            with traced.coverage[0].watching() if traced.coverage else nullcontext(set[Place]()) as ran:
                observation = traced.env.reset(seed=self.task.reset_seeds(np.array([seed], np.uint64))[0])[0]
            return observation, lambda step: None, frozenset(ran)
        if pooled:
            observation = reset_for_pool(traced.env, int(pool_number(np.array([seed], np.uint64))[0]))
        begin_draws = stack.enter_context(traced.shared_luck(seed, search=pooled))
        if not pooled:
            begin_draws(0)
            observation = traced.env.reset(seed=seed % 2**self.task.seed_bits)[0]
        return observation, begin_draws, frozenset()

    def _seen(self, observation: Any) -> Floats:
        return np.array(self._flatten(observation), np.float32)

    def real_rows(self, moments: list[Moment], is_step: bool) -> tuple[Floats, np.ndarray]:
        """A row for each moment, and where the real environment has no such number."""

        def row(moment: Moment) -> list[Any]:
            metrics = [moment.info.get(name) for name in self.traced.metric_names if is_step]
            numbers = [x if isinstance(x, int | float | np.number | np.bool_) else None for x in metrics]
            named = zip(self.traced.state_names, moment.state, strict=True)
            state = [None if name == _GUESSES else number for name, number in named]
            return [moment.reward, moment.ended, *moment.seen, *state, *numbers]

        rows = np.array(list(map(row, moments)), object)
        return rows.astype(float), np.equal(rows, None)  # type: ignore[call-overload]

    def compiled_resets(self, seeds: Any) -> list[np.ndarray]:
        """In the form of a step's outputs, with no reward and no end."""

        def run(program: Program, inputs: list[Any]) -> list[np.ndarray]:
            return self.step(inputs) if program is self.dynamics.step else interpret(program, inputs, np.size(seeds))

        return [*self.dynamics.first_state(run, halves(seeds)), *np.zeros((2, np.size(seeds)))]

    def step_inputs(self, moments: list[Moment], seeds: Any, copies: int = 1) -> list[Any]:
        """For a compiled step from each moment but the last, each so many times."""
        columns = zip(*(moment.state for moment in moments[:-1]), strict=True)
        before = [np.array([0 if number is None else number for number in column]) for column in columns]
        numbers, actions = np.arange(1, len(moments)), np.array([moment.action for moment in moments[1:]]).T
        unread = [0] * (len(self.dynamics.state_types) - len(before))
        state, others = ([x.repeat(copies) for x in part] for part in (before, (numbers, *actions)))
        return [*state, *unread, *halves(seeds), *others]

    @cached_property
    def step(self) -> Callable[..., list[np.ndarray]]:
        return partial(run_step, self.dynamics) if is_large(self.dynamics) else Compiled(self.dynamics.step)

    def event_words(self, outputs: list[np.ndarray]) -> list[np.ndarray]:
        return outputs[len(outputs) - 2 - self.traced.events.word_count : -2]

    def events(self, outputs: list[np.ndarray], lanes: Any = slice(None)) -> list[Event]:
        return self.traced.events.found_in([word[lanes] for word in self.event_words(outputs)])

    def compiled_rows(self, outputs: list[np.ndarray], is_step: bool) -> Floats:
        """A row for each lane."""
        *state, reward, ended = outputs
        own, names = len(self.traced.state_names), self.traced.metric_names if is_step else []
        metrics = state[len(state) - len(self.dynamics.metric_names) :][: len(names)]
        seen = interpret(self.dynamics.observe, state, len(reward))
        return np.column_stack([reward, ended, *seen, *state[:own], *metrics]).astype(float)

    def telling_column(self, wrong: np.ndarray) -> int:
        """Of those that are marked, one to name. A variable of the state says more than what is computed from it."""
        return int(np.argmax(wrong * (1 + (np.arange(len(wrong)) >= self.first_state))))


def _reads_the_seed(program: Program, first_input: int) -> bool:
    return any(each.operation == "input" and each.detail == first_input for each in program.instructions)


def _policy_noise(seed: int, steps: int, outputs: int) -> Floats:
    """The uniform numbers with which a stochastic policy draws its actions on lanes, shape (steps, outputs)."""

    def draws(low: Any, high: Any, number: Any) -> Any:
        return LaneRandom((low, high), number, FIRST_POLICY_DRAW).random(outputs)

    inputs: list[Any] = [*halves(seed), np.arange(1, min(steps, LONGEST_UNLIMITED_EPISODE) + 1)]
    return np.column_stack(interpret(Program.trace(draws, [*SEED_TYPES, INT32]), inputs))
