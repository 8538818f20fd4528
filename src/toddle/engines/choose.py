"""Opening a task's engine. `auto` never means `cuda`, which repays its start-up only on some cards and jobs."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from toddle.core.errors import InputError
from toddle.core.kinds import kind_of, own_engines
from toddle.core.metric import RETURN, Metric
from toddle.engines.base import AuditFailure, Batch, Engine, EngineWrapper, Outcome, engine_class
from toddle.engines.shares import usable_cores
from toddle.lanes.llvm.symbols import MissingSymbolError
from toddle.tasks.task import Task
from toddle.tracing.errors import OutOfWork, PoolNeeded, Untraceable

if TYPE_CHECKING:
    from toddle.engines.audited.compiled_copy import Tracer


TOO_SMALL = "It is not compiled, since a job of this size would not repay"
NO_POOL = f"{TOO_SMALL} a pool of real resets."
MUCH_CODE = f"{TOO_SMALL} the start-up for so much code."
"""So begin the reasons of a run that was too small to compile. Runs store them, and `resume` reads them."""
_INSISTING = "--engine native insists, and toddle check-task says from what size it pays."


@dataclass(frozen=True)
class Worth:
    """How much of compiling's start-up a job repays."""

    work: float
    """The work that the tracer may do, in the units of its `Budget`. With none, it does not begin."""
    pool: bool
    """Whether the job repays a pool of real resets, should `reset` need one."""
    A_POOL: ClassVar[Worth]


Worth.A_POOL = Worth(math.inf, pool=True)


def open_engine(
    task: Task, name: str, workers: int | None, ray: str | None = None, real: bool = False, worth: Worth = Worth.A_POOL
) -> Engine:
    """Open the engine of that name, or for `auto` the fastest that plays this very task.

    With `ray`, a cluster's address or "local", it plays there. With `real`, `auto` compiles no ordinary environment,
    and otherwise only as far as the job is `worth`.
    """
    opened = partial(_open, workers=workers, ray=ray)
    wanted = "native" if name == "auto" else name
    if name in ("gym", *own_engines()):
        return opened(name, task)
    worth = worth if name == "auto" else Worth.A_POOL
    try:
        if task.native:
            return opened(wanted, task)
        if real and name == "auto":
            return opened(_real_name(task), task)
        if worth.work > 0:
            from toddle.engines.audited.engine import AuditedEngine

            openers = partial(opened, wanted), partial(opened, _real_name(task))
            return AuditedEngine(task, *openers, _tracer(task, worth), worth.work)
        reason = f"{TOO_SMALL} the start-up. {_INSISTING}"
    except OutOfWork:
        reason = f"{MUCH_CODE} {_INSISTING}"
    except PoolNeeded as refusal:
        reason = f"{NO_POOL} Its reset needs one, because {refusal}. {_INSISTING}"
    except (Untraceable, AuditFailure, MissingSymbolError) as error:
        reason = error.sentence if isinstance(error, Untraceable) else str(error)
    if name != "auto":
        raise InputError(f"The {name} engine cannot play {task.spec.name}. {reason} Use --engine auto.")
    engine = opened(_real_name(task), task)
    engine.reason = reason
    return engine


def _real_name(task: Task) -> str:
    """Return the name of the engine that plays the environment itself. `gym` plays every task."""
    return next((name for name in kind_of(task.spec).engines if engine_class(name).obstacle(task) is None), "gym")


def _tracer(task: Task, worth: Worth) -> Tracer:
    from toddle.tracing.environment import trace_environment

    return kind_of(task.spec).tracer(task.spec) or partial(trace_environment, may_pool=worth.pool)


def _open(name: str, task: Task, workers: int | None, ray: str | None) -> Engine:
    """An audited engine opens both of its own here, so that its audit compares the metric that judges."""
    if (metric := task.spec.judged_by) is None:
        return _open_for_returns(name, task, workers, ray)
    if task.traced and metric.name not in task.traced.metric_names:
        raise Untraceable(f"its metric {metric.entry} depends on earlier episodes, or is not a plain number")
    return ByMetric(_open_for_returns(name, task, workers, ray), metric)


def _open_for_returns(name: str, task: Task, workers: int | None, ray: str | None) -> Engine:
    kind = engine_class(name)
    if obstacle := kind.obstacle(task):
        raise InputError(f"The {name} engine cannot play {task.spec.name}: {obstacle}. Use --engine auto.")
    if ray is None:
        return kind(task, workers or usable_cores())
    from toddle.engines.ray.engine import RayEngine

    return RayEngine(kind(task, 1), ray, workers)


class ByMetric(EngineWrapper):
    """An engine whose `returns` are the `--metric`, so that nothing above it need know. True returns join the metrics.

    A failed episode stays failed. One that lacks the metric fails too, unless that is a flag, which is then false.
    """

    def __init__(self, engine: Engine, metric: Metric) -> None:
        super().__init__(engine)
        self._metric = metric

    def play(self, batch: Batch) -> Outcome:
        played = self.inner.play(replace(batch, metrics=True))
        values = played.metrics.get(self._metric.name, np.full_like(played.returns, np.nan))
        if self._metric.name in self.task.flags:
            values = np.nan_to_num(values)
        # Adding 0 turns -0 into 0.
        scores = np.where(np.isfinite(played.returns) & np.isfinite(values), self._metric.sign * values + 0.0, np.nan)
        return replace(
            played, returns=scores, metrics={RETURN: played.returns} | played.metrics if batch.metrics else {}
        )

    def launch(self) -> None:
        self.inner.launch()

    def prepare(self, batch: Batch) -> None:
        self.inner.prepare(replace(batch, metrics=True))
