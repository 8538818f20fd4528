"""Making a stored task again, with the code and the secrets that its files do not hold."""

import shlex
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from toddle.core.arguments import check_secrets_given, merged, secret_flags
from toddle.core.errors import InputError
from toddle.core.kinds import kind_of_file
from toddle.core.secrets import hidden
from toddle.core.task_spec import TaskSpec
from toddle.core.wrapper_call import WrapperCall
from toddle.policy.policy import Policy
from toddle.tasks.resolve import needs_naming, reopen_task
from toddle.tasks.task import Task


def remake_task(
    spec: TaskSpec, source: Any, env_args: Mapping[str, Any], command: str, wrappers: Sequence[str] = ()
) -> Task:
    """Return the task with `env_args` over its stored arguments, and any `wrappers` in the place of its own.

    `command` is offered if its code has to be named.
    """
    arguments = merged(spec.env_args, env_args)
    if not needs_naming(spec, source, wrappers):
        check_secrets_given(arguments)
    command = " ".join([command, *map(shlex.quote, secret_flags(spec.env_args))])
    # A copy is not validated, so this one keeps its secrets. The task that is made gets a spec without them.
    return reopen_task(spec.model_copy(update={"env_args": arguments}), source, command, wrappers)


def arguments_to_fit(policy: Policy | None, source: Any) -> dict[str, Any]:
    """Return the arguments that another task needs for the policy to fit it, unless the user gives them."""
    kind = kind_of_file(fspath(source)) if isinstance(source, str | PathLike) else None
    return kind.arguments_to_fit(policy.task) if policy and kind else {}


def changed_arguments(spec: TaskSpec, env_args: Mapping[str, Any]) -> list[str]:
    """Return the names of those `env_args` that do more than supply a secret."""
    arguments = hidden(merged(spec.env_args, env_args))
    return [name for name in env_args if name not in spec.env_args or [arguments[name]] != [spec.env_args[name]]]


def same_wrappers(spec: TaskSpec, wrappers: Sequence[str]) -> bool:
    """Return whether these wrappers are the task's own, wherever their files now lie. The fingerprint shows edits."""
    return [call.label for call in spec.wrapper_calls] == [WrapperCall.named(text).label for text in wrappers]


def check_same_wrappers(spec: TaskSpec, wrappers: Sequence[str]) -> None:
    """Refuse wrappers other than the task's own. Giving none changes nothing."""
    if wrappers and not same_wrappers(spec, wrappers):
        own = " ".join(f"--wrapper {shlex.quote(text)}" for text in spec.wrappers)
        raise InputError(f"A run keeps its wrappers. {f'Give {own}' if own else 'This one has none'}.")


def check_same_arguments(spec: TaskSpec, env_args: Mapping[str, Any]) -> None:
    if changed := changed_arguments(spec, env_args):
        raise InputError(
            f'A run keeps its arguments, and --env-arg would change "{changed[0]}". Give only the secrets, '
            "which are not stored."
        )
