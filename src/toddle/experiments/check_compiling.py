"""Whether an ordinary environment compiles, and what the audit finds."""

from collections.abc import Iterator

from toddle.analysis.wording import counted
from toddle.engines.audited.engine import AuditedEngine
from toddle.engines.choose import open_engine
from toddle.experiments.check_task import Check
from toddle.tasks.task import Task
from toddle.tracing.episodes.pool import POOL_SIZE


def check_compiling(task: Task) -> Iterator[Check]:
    with open_engine(task, "auto", None) as engine:
        if not isinstance(engine, AuditedEngine):
            yield Check("Compiles", False, f"{engine.reason} It runs on the {engine.name} engine")
            return
        traced, audit = engine.traced, engine.audit
    names = ", ".join(dict.fromkeys(traced.state_names)) or "nothing"
    size = f"a step takes about {traced.dynamics.operations:,.0f} operations"
    yield Check("Compiles", True, f"{size}, on a state of {counted(len(traced.state_names), 'number')} in {names}")
    if traced.untraced_reset:
        detail = f"episodes begin from a pool of {POOL_SIZE:,} real resets, because {traced.untraced_reset}"
        yield Check("Its reset compiles", None, detail)
    else:
        yield Check("Its reset compiles", True, "every episode has an initial state of its own")
    yield Check(
        "Agrees with the real environment", audit.agrees, f"in steps and returns, on {audit.episodes:,} episodes"
    )
