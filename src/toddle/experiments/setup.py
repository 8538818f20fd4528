"""From options to everything a run needs, with every refusal made before any work."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import Any, Generic, Literal, TypeVar

from toddle.analysis.wording import counted
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.randomness import draw_seed
from toddle.core.spaces import Box
from toddle.core.validation import parse
from toddle.engines.base import Engine
from toddle.engines.choose import open_engine
from toddle.experiments.options import SearchOptions
from toddle.policy.architecture import Architecture
from toddle.runs.folder import check_unused
from toddle.runs.store import Record, Store
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Task

Options = TypeVar("Options", bound=SearchOptions)


@dataclass(frozen=True)
class Setup(Generic[Options]):
    options: Options
    """Resolved: no default is left to decide."""
    task: Task
    architecture: Architecture
    engine: Engine
    seed: int
    final_episodes: int

    def record(self, command: Literal["guess", "evolve"]) -> Record:
        """What a new run stores before it plays."""
        options = plain(self.options.model_dump(exclude={"ray", "out", "report", "quiet"}))
        return Record(command=command, options=options, task=self.task.spec, architecture=self.architecture)

    def new_store(self, command: Literal["guess", "evolve"]) -> Store:
        return Store.create(self.record(command), self.options.out)

    def summary(self) -> dict[str, Any]:
        """The keys that every run's summary opens with."""
        spec = self.task.spec
        return {
            "task": spec.name,
            "engine": self.engine.name,
            "seed": self.seed,
            "reproducible": self.task.reproducible,
        }


def architecture_for(task: Task, options: SearchOptions) -> Architecture:
    if options.stochastic and isinstance(task.action_space, Box):
        raise InputError(f"--stochastic samples discrete actions, but those of {task.spec.name} are continuous.")
    mirror = task.spec.details.get("mirror") if options.mirror else None
    if options.mirror and not mirror:
        raise InputError(
            f"--mirror needs a task that declares its symmetry, as the biped's do. {task.spec.name} does not."
        )
    chosen = options.model_dump(include=set(Architecture.model_fields)) | {"mirror": mirror}
    return parse(Architecture, {"inputs": task.observation_space.size, "outputs": task.action_space.size, **chosen})


def settle(options: Options, task: Task, architecture: Architecture, engine: Engine) -> Setup[Options]:
    """Decide the defaults that depend on the task, the engine or chance."""
    engine.admit(architecture)
    seed = draw_seed() if options.seed is None else options.seed
    final_episodes = options.final_episodes or engine.fresh_episodes
    decided = {
        "task": task.spec.name,
        "max_steps": task.spec.max_steps,
        "threshold": task.spec.threshold,
        "engine": engine.name,
        "workers": engine.workers,
        "seed": seed,
        "final_episodes": final_episodes,
    }
    return Setup(options.model_copy(update=decided), task, architecture, engine, seed, final_episodes)


@contextmanager
def prepared(options: Options) -> Iterator[Setup[Options]]:
    """Find the task and open its engine."""
    if options.out:
        check_unused(options.out)
    task = resolve_task(options.task, options.env_args, options.max_steps, options.threshold)
    with on_engine(options, task) as setup:
        yield setup


@contextmanager
def on_engine(options: Options, task: Task) -> Iterator[Setup[Options]]:
    architecture = architecture_for(task, options)
    with open_engine(task, options.engine, options.workers, options.ray) as engine:
        setup = settle(options, task, architecture, engine)
        announce(task, engine, setup.seed)
        yield setup


def announce(task: Task, engine: Engine, seed: int) -> None:
    say(f"{task.spec.name}: {engine.name} engine, {counted(engine.workers, 'worker')}, seed {seed}")
    if description := task.spec.details.get("description"):
        say(str(description))
    if task.independence_note:
        say(task.independence_note)


def new_folder(command: str, name: str) -> Path:
    """A folder under runs/. Its random ending keeps apart runs that start in the same second."""
    slug = re.sub(r"[^\w.]+", "-", Path(name).name).strip("-.")[:60]
    return Path("runs", f"{command}-{slug}-{time.strftime('%Y%m%d-%H%M%S')}-{token_hex(3)}")
