"""`toddle.check_task`."""

from collections.abc import Mapping
from typing import Any

from toddle.experiments import check_task as checks
from toddle.experiments.check_compiling import check_compiling
from toddle.tasks.native import NativeEnv
from toddle.tasks.resolve import resolve_task


def check_task(task: Any, twin: Any = None, env_args: Mapping[str, Any] | None = None) -> list[checks.Check]:
    """Say whether an ordinary environment compiles, or test a native task.

    A native task is also compared with `twin`, a Gymnasium environment that it should equal. The five classic tasks
    are their own twins. `env_args` go to both.
    """
    found = resolve_task(task, env_args)
    if twin is None and not found.native:
        return list(check_compiling(found))
    if twin is None:
        mirrors = not isinstance(found.make_env().unwrapped, NativeEnv)
        return list(checks.check_task(found, found if mirrors else None))
    return list(checks.check_task(found, resolve_task(twin, env_args)))
