"""Making a stored task again, with the code and the secrets that its files do not hold."""

import shlex
from collections.abc import Mapping
from typing import Any

from toddle.core.arguments import check_secrets_given, merged, secret_flags
from toddle.core.errors import InputError
from toddle.core.secrets import hidden
from toddle.core.task_spec import TaskSpec
from toddle.tasks.resolve import reopen_task
from toddle.tasks.task import Task


def remake_task(spec: TaskSpec, source: Any, env_args: Mapping[str, Any], command: str) -> Task:
    """The task with `env_args` over its stored arguments. `command` is offered if its code has to be named."""
    arguments = merged(spec.env_args, env_args)
    if source is not None or not spec.names_code:
        check_secrets_given(arguments)
    command = " ".join([command, *map(shlex.quote, secret_flags(spec.env_args))])
    # A copy is not validated, so this one keeps its secrets. The task that is made gets a spec without them.
    return reopen_task(spec.model_copy(update={"env_args": arguments}), source, command)


def changed_arguments(spec: TaskSpec, env_args: Mapping[str, Any]) -> list[str]:
    """The names of those `env_args` that do more than supply a secret."""
    arguments = hidden(merged(spec.env_args, env_args))
    return [name for name in env_args if name not in spec.env_args or [arguments[name]] != [spec.env_args[name]]]


def check_same_arguments(spec: TaskSpec, env_args: Mapping[str, Any]) -> None:
    if changed := changed_arguments(spec, env_args):
        raise InputError(
            f'A run keeps its arguments, and --env-arg would change "{changed[0]}". Give only the secrets, '
            "which are not stored."
        )
