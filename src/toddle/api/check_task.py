"""`toddle.check_task`."""

from collections.abc import Mapping
from typing import Any

from toddle.core.console import say
from toddle.core.validation import parse
from toddle.experiments import check
from toddle.experiments.options import PlayOptions
from toddle.tasks.native import NativeEnv
from toddle.tasks.resolve import resolve_task


def check_task(
    task: Any,
    twin: Any = None,
    env_args: Mapping[str, Any] | None = None,
    max_steps: Any = None,
    wrappers: Any = None,
    mask: bool = False,
) -> list[check.Check]:
    """Say whether an ordinary environment compiles, or test a native task.

    A native task is also compared with `twin`, a Gymnasium environment that it should equal. The five classic tasks
    are their own twins. `env_args` and `max_steps` go to both.
    """
    chosen = parse(PlayOptions, {"max_steps": max_steps, "wrappers": wrappers, "mask": mask})
    found = resolve_task(task, env_args, chosen.max_steps, wrappers=chosen.wrappers, mask=chosen.mask)
    for note in found.notes:
        say(note)
    if twin is None and not found.native:
        return list(check.check_compiling(found))
    if twin is None:
        mirrors = not isinstance(found.make_env().unwrapped, NativeEnv)
        return list(check.check_task(found, found if mirrors else None))
    return list(check.check_task(found, resolve_task(twin, env_args, chosen.max_steps)))
