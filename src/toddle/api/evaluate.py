"""`toddle.evaluate`."""

import shlex
from os import PathLike, fspath
from typing import Any

from toddle.analysis.records import EvalSummary
from toddle.api.load import as_policy
from toddle.api.run import Run
from toddle.core.console import silenced
from toddle.core.validation import parse
from toddle.experiments import evaluate as experiment
from toddle.experiments.options import EvalOptions
from toddle.policy.policy import Policy


def wrappers_given_to(run: Run) -> list[str]:
    """The run's wrappers, if they are code and this process has been given them. Only then does it hold the task."""
    spec = run.store.record.task
    return run.task.spec.wrappers if spec and spec.wrappers_name_code and run.task else []


def evaluate(policy: Policy | Run | str | PathLike[str], task: Any = None, **options: Any) -> EvalSummary:
    """Score a policy on fresh episodes, and give what `toddle eval --json` prints.

    On the policy's own task, the default, its stored arguments, wrappers, step limit and metric apply. A task or
    wrapper that is Python code has to be given again, and so have secrets, except with a run made in this process. The
    options are those of `toddle eval`, as keywords.
    """
    chosen = parse(EvalOptions, {"task": task, **options})
    if task is None and isinstance(policy, Run):
        given = {"task": policy.task_source, "env_args": policy.given_env_args | chosen.env_args}
        chosen = chosen.model_copy(update=given)
    if isinstance(policy, Run):
        chosen = chosen.model_copy(update={"wrappers": chosen.wrappers or wrappers_given_to(policy)})
    name = shlex.quote(fspath(policy)) if isinstance(policy, str | PathLike) else "POLICY"
    with silenced(chosen.quiet):
        return experiment.evaluate(as_policy(policy), chosen, f"toddle eval {name}")
