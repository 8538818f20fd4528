"""Whether a job repays compiling its environment, and how much work the tracer may do before it no longer would.

The engine changes a seeded run's bits, so the answer may not follow the clock, the cache or `--workers`. It follows the
job's size, the lines of Python that a few real episodes run, and the size of any MuJoCo model. Only an environment that
is far slower than its Python, or whose runs never repeat, is judged by the clock.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from toddle.core.errors import InputError
from toddle.core.mujoco_library import no_mujoco_log
from toddle.core.objects import walk
from toddle.engines.base import Engine
from toddle.engines.choose import MUCH_CODE, NO_POOL, TOO_SMALL, Worth
from toddle.experiments.costs import USUAL_STEP_LIMIT
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.limits import LimitedOptions
from toddle.experiments.options import GuessOptions, SearchOptions, TimedGuessOptions
from toddle.experiments.setup import architecture_for
from toddle.experiments.timing import Rate, audit_seconds, start_up_seconds, tracing_seconds, tracing_work
from toddle.experiments.train.options import TrainOptions
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.runs.options import EngineChoice
from toddle.search.base import Start
from toddle.search.methods import make_searcher
from toddle.tasks.global_random import globals_restored
from toddle.tasks.task import Pace, Task
from toddle.tasks.trial.episodes import Trial

_USUAL_WORKERS = 2
_PATIENCE = 2
"""A job that is given a time gains far more episodes by compiling, so start-up may take this many times as long."""
_LINE_SECONDS, _SEEDING_SECONDS, _FREEDOM_SECONDS = 2e-7, 5e-5, 1e-6
"""About what a line of Python takes, the seeding of a reset, and each degree of freedom in a pass of MuJoCo."""
_SLOW_RESET_SECONDS, _SLOW_STEP_SECONDS = 1e-3, 5e-3
_MOST_EPISODES, _FEWEST_STEPS, _MOST_STEPS = 16, 5, 1000
_ENOUGH_LINES, _MOST_LINES = 100_000, 2_000_000
"""No episode begins after the first of these. Only the second cuts one short, since its length matters most."""
_VAST_EPISODES, _VAST_STEPS = 1e5, 1e6
"""A job of this size is large however long its episodes are, so it need not wait for that to be found."""
_LONGEST_GUESS = 10_000
"""A step limit far beyond this says little of an episode whose end was not seen."""
_MODEL_DEPTH = 5
_AMPLE_WORK = 500_000
"""The tracer needs less than this for nearly any task that compiles."""
_USUAL_GENERATION = 32
"""The genomes that a generation of the user's own searcher is taken to have."""


def worth_of_run(task: Task, options: SearchOptions) -> Worth:
    return worth_of(task, [(options, 1)])


def is_outgrown(task: Task, choice: EngineChoice, runs: Sequence[tuple[SearchOptions, int]]) -> bool:
    """Return whether runs that began as too small a job to compile would now, as a new job, repay it."""
    if not (choice.reason and choice.reason.startswith(TOO_SMALL)):
        return False
    worth = worth_of(task, runs)
    if choice.reason.startswith(NO_POOL):
        return worth.pool
    return worth.work > (_AMPLE_WORK if choice.reason.startswith(MUCH_CODE) else 0)


def worth_of(task: Task, runs: Sequence[tuple[SearchOptions, int]], seconds: float | None = None) -> Worth:
    """Return what these runs together repay. Each comes with its repeats, and `seconds` is a limit for them all."""
    return Worth.A_POOL if task.native or not runs else _weighed(task, runs, seconds)


def _weighed(task: Task, runs: Sequence[tuple[SearchOptions, int]], seconds: float | None) -> Worth:
    sizes = [(Size.of(task, options), repeats) for options, repeats in runs]
    is_vast = all(size.episodes >= _VAST_EPISODES and size.steps >= _VAST_STEPS for size, _ in sizes)
    payoff = Payoff.of(task, _FEWEST_STEPS if is_vast else _MOST_STEPS)
    spared = min(
        sum(repeats * payoff.spared_seconds(size) for size, repeats in sizes) - payoff.audit_seconds,
        sum(repeats * min(payoff.spared_seconds(size), _PATIENCE * size.seconds) for size, repeats in sizes),
        _PATIENCE * (seconds or math.inf),
    )
    networks = len({options.model_dump_json(include=set(Architecture.model_fields)) for options, _ in runs})
    left = spared - payoff.start_up_seconds(False, networks)
    return Worth(tracing_work(left) if left >= 0 else 0, pool=spared >= payoff.start_up_seconds(True, networks))


class Size(NamedTuple):
    """The limits of one run's search. Any of them may be infinite."""

    episodes: float
    steps: float
    seconds: float
    selection_episodes: int
    """Choosing the champion takes about as many episodes as scoring it."""
    learns: bool

    @classmethod
    def of(cls, task: Task, options: SearchOptions) -> Self:
        """A search with no limit is infinite, since its budget will be as large as its engine allows."""
        seconds = options.seconds if isinstance(options, TimedGuessOptions | LimitedOptions) else None
        selection = options.final_episodes or Engine.fresh_episodes
        if isinstance(options, GuessOptions):
            return cls(options.samples * options.episodes, math.inf, seconds or math.inf, selection, learns=False)
        if isinstance(options, TrainOptions):
            by_updates = (options.generations or math.inf) * options.parsed_settings().sizes(compiled=True).steps
            steps = min(options.budget_steps or math.inf, by_updates)
            return cls(options.budget or math.inf, steps, seconds or math.inf, selection, learns=True)
        assert isinstance(options, EvolveOptions)
        by_generations = options.generations and options.generations * _generation_episodes(task, options)
        episodes = min(options.budget or math.inf, by_generations or math.inf)
        return cls(episodes, options.budget_steps or math.inf, seconds or math.inf, selection, learns=True)


@dataclass(frozen=True)
class Payoff:
    """What a task's real episodes take on a usual machine, and what compiling them would."""

    task: Task
    pace: Pace
    freedoms: int = 0
    """The degrees of freedom of its MuJoCo model, if that is small enough to compile."""

    @classmethod
    def of(cls, task: Task, most_steps: int = _MOST_STEPS) -> Self:
        timed = task.pace
        if timed and (not task.reproducible or timed.step_seconds > _SLOW_STEP_SECONDS):
            return cls(task, timed)
        try:
            with globals_restored(), no_mujoco_log(), closing(task.make_env()) as env:
                pace, freedoms = _counted_pace(task, env, most_steps)
        except Exception:  # If the run meets the environment's error too, its engine will show it.
            if timed is None:
                raise
            return cls(task, timed)
        if timed and timed.reset_seconds > max(_SLOW_RESET_SECONDS, 4 * pace.reset_seconds):
            pace = pace._replace(reset_seconds=timed.reset_seconds)
        return cls(task, pace, freedoms)

    def start_up_seconds(self, pooled: bool, networks: int = 1) -> float:
        return start_up_seconds(networks, self.freedoms, self.pace.reset_seconds if pooled else None)

    def smallest_job(self, pooled: bool, work: float) -> tuple[float, float]:
        """Return the episodes of guessing from which compiling pays, and the `--seconds`. `work` is the tracer's."""
        start_up = max(self.start_up_seconds(pooled), self.start_up_seconds(False) + tracing_seconds(work))
        return max(
            1, (start_up + self.audit_seconds) / self.episode_seconds() - Engine.fresh_episodes
        ), start_up / _PATIENCE

    def episode_seconds(self, steps: float | None = None) -> float:
        """Return the time of a real episode with so many steps, or else with as many as random actions last."""
        return Rate.of_real_environment(self.pace, _USUAL_WORKERS).episode_seconds(steps or self.usual_steps)

    def spared_seconds(self, size: Size) -> float:
        """Return the time of the real episodes that compiling would spare one run, if no clock stopped it."""
        steps = self.usual_steps
        if size.learns:  # Episodes grow as policies learn to last.
            steps = math.sqrt(steps * (self.task.spec.max_steps or steps))
        episodes = min(size.episodes, size.steps / steps) + size.selection_episodes
        return episodes * self.episode_seconds(steps)

    @property
    def audit_seconds(self) -> float:
        return audit_seconds(self.pace, min(self.usual_steps, _LONGEST_GUESS))

    @property
    def usual_steps(self) -> float:
        limit = self.task.spec.max_steps
        return min(self.pace.episode_steps or limit or USUAL_STEP_LIMIT, limit or math.inf)


def _generation_episodes(task: Task, options: EvolveOptions) -> int:
    genomes = _USUAL_GENERATION
    with suppress(InputError):  # The run itself refuses what cannot work, and says where.
        if isinstance(options.method, str):
            network = architecture_for(task, options)
            prior = Guesses(network, options.prior, options.prior_scale, 0, range(0)).draw
            start = Start(network.size, np.random.default_rng(0), prior, None, network)
            genomes = len(make_searcher(options.method, options.settings, start).ask())
    return genomes * (options.episodes or 1)


def _counted_pace(task: Task, env: gymnasium.Env, most_steps: int) -> tuple[Pace, int]:
    """Play a few episodes that are always the same. Return the pace that their work implies, and the freedoms."""
    trial = Trial(task)
    list(islice(trial.alone(env, 0), 2))  # A first reset and step load and check things that later ones do not.
    model, data = _simulation(env)
    resets = steps = ends = reset_lines = 0
    simulated = 0.0
    with _counting_lines() as lines:
        while resets < _MOST_EPISODES and steps < most_steps / 3 and lines[0] < _ENOUGH_LINES:
            before, episode = lines[0], trial.alone(env, resets)
            next(episode)
            resets, reset_lines, began = resets + 1, reset_lines + lines[0] - before, data.time if data else 0
            for _ in episode:
                steps += 1
                if steps >= most_steps or lines[0] > _MOST_LINES:
                    break
            else:
                ends += 1
            simulated += max(0, data.time - began) if data else 0
    step_seconds = _LINE_SECONDS * (lines[0] - reset_lines)
    if model:
        passes = 4 if model.opt.integrator == sys.modules["mujoco"].mjtIntegrator.mjINT_RK4 else 1
        step_seconds += _FREEDOM_SECONDS * model.nv * passes * simulated / model.opt.timestep
    reset_seconds = _SEEDING_SECONDS + _LINE_SECONDS * reset_lines / resets
    return Pace(reset_seconds, step_seconds / steps, steps, steps / ends if ends else None), _compiled_freedoms(model)


def _compiled_freedoms(model: Any) -> int:
    """A model that is too large adds nothing to start-up, since it is refused at once, and the user is told why."""
    if model is None:
        return 0
    from toddle.physics.support import oversize

    return 0 if any(oversize(model)) else int(model.nv)


@contextmanager
def _counting_lines() -> Iterator[list[int]]:
    """Yield a list whose only item counts the lines, calls and returns of Python that have run in this thread."""
    lines, debugger = [0], sys.gettrace()

    def note(*_: object) -> Any:
        lines[0] += 1
        return note

    sys.settrace(note)
    try:
        yield lines
    finally:
        sys.settrace(debugger)


def _simulation(env: gymnasium.Env) -> tuple[Any, Any]:
    """Return the MuJoCo model and data that the environment holds. Either may be None."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        return None, None

    def attributes(_: object, value: object) -> Any:
        return {} if isinstance(value, type | ModuleType) else getattr(value, "__dict__", {})

    held: dict[int, Any] = {}
    list(walk([env.unwrapped], attributes, held, _MODEL_DEPTH))
    model, data = (
        next((x for x in held.values() if type(x) is kind), None) for kind in (mujoco.MjModel, mujoco.MjData)
    )
    return model, data
