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


def evaluate(policy: Policy | Run | str | PathLike[str], task: Any = None, **options: Any) -> EvalSummary:
    """Score a policy on fresh episodes, and give what `toddle eval --json` prints.

    On the policy's own task, the default, its stored arguments and step limit apply. A task that is Python code
    has to be given again, and so have its secrets, except with a run made in this process. The options are those of
    `toddle eval`, as keywords.
    """
    chosen = parse(EvalOptions, {"task": task, **options})
    if task is None and isinstance(policy, Run):
        given = {"task": policy.task_source, "env_args": policy.given_env_args | chosen.env_args}
        chosen = chosen.model_copy(update=given)
    name = shlex.quote(fspath(policy)) if isinstance(policy, str | PathLike) else "POLICY"
    with silenced(chosen.quiet):
        return experiment.evaluate(as_policy(policy), chosen, f"toddle eval {name}")
