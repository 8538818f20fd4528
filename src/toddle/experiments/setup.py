"""From options to everything a run needs, with every refusal made before any work."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex
from typing import Any, NoReturn, cast

from toddle.analysis.records import AuditSummary, RunSummary, TaskSummary
from toddle.analysis.wording import counted, one_line
from toddle.core.arrays import Arrays
from toddle.core.console import say, signs_of_life
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.limits import MAX_WORKERS
from toddle.core.randomness import draw_seed
from toddle.core.spaces import Box
from toddle.core.task_spec import TaskSpec
from toddle.engines.base import AuditFailure, Batch, Engine
from toddle.engines.choose import Worth, open_engine
from toddle.experiments.costs import Costs
from toddle.experiments.options import SearchOptions
from toddle.experiments.reference_episodes import record_reference
from toddle.experiments.stored_task import arguments_to_fit
from toddle.policy.architecture import Architecture
from toddle.runs.folder import check_unused
from toddle.runs.options import AuditResult, EngineChoice
from toddle.runs.store import Record
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Task


@dataclass(frozen=True)
class Setup[Options: SearchOptions = SearchOptions]:
    """A task with its open engine, and the options of a run on it. A plain `Setup` may be that of any command."""

    options: Options
    """The options, with no default left to decide."""
    task: Task
    architecture: Architecture
    engine: Engine
    seed: int
    final_episodes: int
    choice: EngineChoice
    reference: Arrays | None = None
    """The reference episodes that a new run in a folder stores."""

    @property
    def costs(self) -> Costs:
        audited = self.engine.audit is not None
        return Costs(self.engine.step_operations(self.architecture), self.task.spec.max_steps, audited)

    @property
    def selection_episodes(self) -> int:
        """The scale of the work that chooses among policies: `final_episodes`, unless those cost more than its own."""
        return self.costs.affordable(100, 1000) if self.costs.audited else self.final_episodes

    @property
    def audit(self) -> AuditResult | None:
        """The engine's audit so far, or else the failed one that brought the run to this engine."""
        audit = self.engine.audit
        return AuditResult(episodes=audit.episodes, agrees=audit.agrees) if audit else self.choice.failed_audit

    def narrowed[Kind: SearchOptions](self, kind: type[Kind]) -> Setup[Kind]:
        """Return this setup, typed as one whose options are of that kind."""
        assert isinstance(self.options, kind)
        return cast(Setup[Kind], self)

    def with_options(self, **changes: Any) -> Setup[Options]:
        return replace(self, options=self.options.changed(**changes))

    def with_default_budget(self, budget: Mapping[str, int]) -> Setup[Options]:
        """Return the setup with limits that toddle chose for this engine."""
        return replace(self.with_options(**budget), choice=self.choice.changed(default_budget=True))

    def record(self) -> Record:
        """Return what a new run stores before it plays."""
        options = plain(self.options.model_dump(exclude={"ray", "out", "report", "quiet"}))
        return Record(
            command=self.options.command,
            options=options,
            task=self.task.spec,
            architecture=self.architecture,
            engine_choice=self.choice,
        )

    def summary(self, episodes: int, steps: int, seconds: float) -> RunSummary:
        """Return the keys that guess, evolve and train share, given what the search spent."""
        return RunSummary(
            **task_summary(self.task.spec),
            engine=self.engine.name,
            engine_reason=self.choice.reason,
            audit=audit_summary(self.audit),
            seed=self.seed,
            reproducible=self.task.reproducible,
            total_episodes=episodes,
            total_steps=steps,
            search_seconds=seconds,
        )


def task_summary(spec: TaskSpec) -> TaskSummary:
    span = spec.judged_by.span if spec.judged_by else None
    return TaskSummary(task=spec.name, wrappers=list(spec.wrappers), mask=spec.mask, metric=spec.metric, metric_of=span)


def audit_summary(audit: AuditResult | None) -> AuditSummary | None:
    return AuditSummary(episodes=audit.episodes, agrees=audit.agrees) if audit else None


def architecture_for(task: Task, options: SearchOptions) -> Architecture:
    if options.stochastic and isinstance(task.action_space, Box):
        raise InputError(f"--stochastic samples discrete actions, but those of {task.spec.name} are continuous.")
    mirror = task.spec.details.get("mirror") if options.mirror else None
    if options.mirror and not mirror:
        raise InputError(
            f"--mirror needs a task that declares its symmetry, as the biped's do. {task.spec.name} does not."
        )
    chosen = options.model_dump(include=set(Architecture.model_fields)) | {"mirror": mirror}
    return task.architecture(**chosen)


def settle[Options: SearchOptions](
    options: Options, task: Task, architecture: Architecture, engine: Engine, choice: EngineChoice | None = None
) -> Setup[Options]:
    """Decide the defaults that depend on the task, the engine or chance. `choice` is given if it was made earlier."""
    if choice is None:
        choice = EngineChoice(automatic=True, reason=engine.reason) if options.engine == "auto" else EngineChoice()
    engine.admit(architecture)
    seed = draw_seed() if options.seed is None else options.seed
    final_episodes = options.final_episodes or engine.fresh_episodes
    decided = options.changed(
        task=task.spec.name,
        metric=task.spec.metric,
        max_steps=task.spec.max_steps,
        threshold=task.spec.threshold,
        engine=engine.name,
        workers=min(engine.workers, MAX_WORKERS),
        seed=seed,
        final_episodes=final_episodes,
    )
    return Setup(decided, task, architecture, engine, seed, final_episodes, choice)


@contextmanager
def prepared[Options: SearchOptions](
    options: Options, weigh: Callable[[Task, Options], Worth] | None = None
) -> Iterator[Setup[Options]]:
    """Find the task and open its engine. `weigh` tells `auto` how much compiling the run would repay."""
    if options.out:
        check_unused(options.out)
    arguments = arguments_to_fit(options.origin(), options.task) | options.env_args
    terms = arguments, options.max_steps, options.threshold, options.wrappers, options.metric, options.mask
    task = resolve_task(options.task, *terms)
    # An engine may hold the only environment that can be open, so these come first.
    reference = record_reference(task) if options.out else None
    worth = weigh(task, options) if weigh and options.engine == "auto" else Worth.A_POOL
    with on_engine(options, task, worth=worth) as setup:
        yield replace(setup, reference=reference)


@contextmanager
def on_engine[Options: SearchOptions](
    options: Options, task: Task, choice: EngineChoice | None = None, worth: Worth = Worth.A_POOL
) -> Iterator[Setup[Options]]:
    architecture = architecture_for(task, options)
    with signs_of_life("Compiling"):
        engine = _open(options, task, choice, worth)
    with engine:
        setup = settle(options, task, architecture, engine, choice)
        announce(task, engine, setup.seed)
        yield setup


def _open(options: SearchOptions, task: Task, choice: EngineChoice | None, worth: Worth) -> Engine:
    if options.engine != "auto" or options.can_restart or task.native:
        return open_chosen_engine(task, options.engine, choice, options.workers, options.ray, worth)
    engine = open_engine(task, "auto", options.workers, options.ray, real=True)
    engine.reason = (
        "It is not compiled, since a searcher object could not start again if an audit failed. Give its class."
    )
    return engine


def announce(task: Task, engine: Engine, seed: int) -> None:
    say(f"{task.spec.label}: {engine.name} engine, {counted(engine.workers, 'worker')}, seed {seed}")
    if engine.reason:
        say(one_line(engine.reason))
    if description := task.spec.details.get("description"):
        say(str(description))
    for note in filter(None, (*task.notes, task.independence_note)):
        say(note)


def new_folder(command: str, name: str) -> Path:
    """Return a folder under runs/. Its random ending keeps apart runs that start in the same second."""
    slug = re.sub(r"[^\w.]+", "-", Path(name).name).strip("-.")[:60]
    return Path("runs", f"{command}-{slug}-{time.strftime('%Y%m%d-%H%M%S')}-{token_hex(3)}")


class _NoLongerCompiled(Engine):
    """Stands for the native engine on a task that it compiled earlier in the run, and now refuses."""

    name = "native"

    def __init__(self, task: Task, workers: int, refusal: str) -> None:
        super().__init__(task, workers)
        self._refusal = refusal

    def play(self, batch: Batch) -> NoReturn:
        raise AuditFailure(self._refusal)


def open_chosen_engine(
    task: Task, name: str, choice: EngineChoice | None, workers: int | None, ray: str | None, worth: Worth
) -> Engine:
    """Return the engine of that name. `choice` is given if the run chose it earlier.

    If `auto` chose to compile the task and no longer does, the first batch fails as an audit does.
    """
    if not (name == "native" and choice and choice.may_fall_back):
        return open_engine(task, name, workers, ray, worth=worth)
    engine = open_engine(task, "auto", workers, ray)
    if engine.name == name:
        return engine
    engine.close()
    return _NoLongerCompiled(task, engine.workers, engine.reason or "It can no longer be compiled.")
