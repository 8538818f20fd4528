"""Going on with a run that the first release began: what is refused, and what differs from an unbroken run."""

from collections.abc import Collection, Mapping
from contextlib import closing
from typing import Any

from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.spaces import Box, has_bound_at_type_limit
from toddle.core.task_spec import TaskSpec
from toddle.runs.store import Record
from toddle.tasks.first_release import check_first_release, with_first_release_seeds
from toddle.tasks.task import Task

_COMPILED_ENGINES = {"native", "cuda"}


def say_what_differs(record: Record, engines: Collection[str], specs: Collection[TaskSpec]) -> None:
    """Say how the whole run differs from an unbroken one. `continued_task` says what concerns one task."""
    if record.command == "study":
        say(
            "This study began in the first release. Its stored repeats stay as that release chose and judged their "
            "champions, and new ones follow today's rules. To compare cells under one rule, run the study again."
        )
    else:
        say("This run began in the first release. Its champion is now chosen and judged by today's rules.")
    if _COMPILED_ENGINES & set(engines):
        say(
            "Compiled arithmetic has changed in its last bits, so the run goes on with the same distribution of "
            "returns, but not with the very numbers of an unbroken run."
        )
    for name in dict.fromkeys(spec.name for spec in specs if spec.names_code and not spec.fingerprint):
        say(f"That release kept no fingerprint of {name}, so toddle cannot tell whether its code has changed.")


def continued_task(task: Task, engines: Collection[str], env_args: Mapping[str, Any]) -> Task:
    """The task as the run played it on `engines`, unless its stored returns are wrong. `env_args` are given now."""
    _check_no_lost_argument(task, env_args)
    _check_action_bounds(task)
    for engine in sorted(engines):
        if note := check_first_release(task, engine):
            say(note)
    return with_first_release_seeds(task)


def _check_no_lost_argument(task: Task, env_args: Mapping[str, Any]) -> None:
    """The first release turned inf and nan into None. Only the user knows whether a stored None was meant."""
    for name, value in task.spec.env_args.items():
        if _holds_none(value) and name not in env_args:
            raise InputError(
                f'This run gave its task None in "{name}", as the first release did in the place of inf or nan. '
                "If you gave one of those, the stored returns are another task's: start a new run. "
                f"If None was meant, resume in Python with env_args={ {name: value}!r}."
            )


def _holds_none(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_none, value.values() if isinstance(value, dict) else value))
    return value is None


def _check_action_bounds(task: Task) -> None:
    space = task.action_space
    if not isinstance(space, Box) or None not in (*space.low, *space.high):
        return
    with closing(task.make_env()) as env:
        if has_bound_at_type_limit(env.action_space):
            raise InputError(
                f"This run's stored returns are wrong. The first release took the limits of {space.dtype} for bounds "
                f"on the actions of {task.spec.name}, and spread its actions over that whole range. Start a new run."
            )
