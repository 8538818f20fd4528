"""`toddle.evaluate` and `toddle.replay`, which play a stored policy on fresh episodes."""

import shlex
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypedDict

from toddle.analysis.records import EvalSummary, known
from toddle.api.load import as_policy
from toddle.api.run import Run
from toddle.core.console import signs_of_life, silenced
from toddle.core.errors import InputError
from toddle.core.outputs import check_replaceable
from toddle.core.randomness import draw_seed
from toddle.core.validation import parse
from toddle.core.wrapper_call import Wrappers
from toddle.experiments import evaluate as experiment
from toddle.experiments.evaluate import task_for
from toddle.experiments.options import Assignments, EvalOptions, Force, PlayOptions, Seed, TakesWrappers, option
from toddle.policy.policy import Policy


def _wrappers_given_to(run: Run) -> list[str]:
    """Return the run's wrappers, if they are code and this process was given them. Only then does it hold the task."""
    spec = run.store.record.task
    return run.task.spec.wrappers if spec and spec.wrappers_name_code and run.task else []


def evaluate(policy: Policy | Run | str | PathLike[str], task: Any = None, **options: Any) -> EvalSummary:
    """Score a policy on fresh episodes, and return what `toddle eval --json` prints.

    On the policy's own task, the default, its stored arguments, wrappers, step limit and metric apply. A task or
    wrapper that is Python code has to be given again, and so have secrets, except with a run made in this process. The
    options are those of `toddle eval`, as keywords.
    """
    chosen = parse(EvalOptions, {"task": task, **options})
    if task is None and isinstance(policy, Run):
        chosen = chosen.changed(task=policy.task_source, env_args=policy.given_env_args | chosen.env_args)
    if isinstance(policy, Run):
        chosen = chosen.changed(wrappers=chosen.wrappers or _wrappers_given_to(policy))
    name = shlex.quote(fspath(policy)) if isinstance(policy, str | PathLike) else "POLICY"
    with silenced(chosen.quiet):
        return experiment.evaluate(as_policy(policy), chosen, f"toddle eval {name}")


_FILM_BYTES = 192 * 2**20


ReplaySummary = TypedDict(
    "ReplaySummary", {"film": str, "seed": int, "return": float | None, "steps": int, "outcome": str}
)


class ReplayOptions(TakesWrappers):
    seed: Seed | None = option(None, "The episode's seed, as in env.reset(seed=...). Default: drawn and printed.")
    task: Any = option(None, "The policy's task again, if it is code or a robot's file, or another that it fits.")
    env_args: Assignments = PlayOptions.model_fields["env_args"]  # type: ignore[assignment]
    wrappers: Wrappers = PlayOptions.model_fields["wrappers"]  # type: ignore[assignment]
    mask: bool = EvalOptions.model_fields["mask"]  # type: ignore[assignment]
    force: Force = False


def replay(
    policy: Policy | Run | str | PathLike[str],
    out: str | PathLike[str],
    seed: int | None = None,
    task: Any = None,
    **options: Any,
) -> ReplaySummary:
    """Film one episode as `out`, a .gif or .mp4 file, and return what `toddle replay --json` prints.

    The policy's stored task arguments and step limit apply. A task that is Python code has to be given again.
    The other options are those of `toddle replay`, as keywords.
    """
    from toddle.engines.rollout import roll_out
    from toddle.report.film import film_writer

    chosen = parse(ReplayOptions, {"seed": seed, "task": task, **options})
    write, player = film_writer(Path(out)), as_policy(policy)
    check_replaceable(Path(out), chosen.force)
    name = fspath(policy) if isinstance(policy, str | PathLike) else "POLICY"
    unchanged, wrappers = task is None and not chosen.env_args and not chosen.wrappers, chosen.wrappers
    mask = chosen.model_dump(include={"mask"}, exclude_unset=True)
    played = policy.task if isinstance(policy, Run) and unchanged and not mask else None
    command = shlex.join(["toddle", "replay", name, "--out", fspath(out)])
    if isinstance(policy, Run):
        task, wrappers = policy.task_source if task is None else task, wrappers or _wrappers_given_to(policy)
    asked = PlayOptions(task=task, env_args=chosen.env_args, wrappers=wrappers, **mask)
    played = played or task_for(player, asked, command)
    seed = draw_seed() if chosen.seed is None else chosen.seed
    with signs_of_life("Filming"):
        episode = roll_out(played, player, seed, film=True, film_bytes=_FILM_BYTES)
    if episode.footage is None:
        raise InputError(f"No film: {episode.no_film}")
    write(episode.footage)
    steps = len(episode.rewards)
    return {
        "film": fspath(out),
        "seed": seed,
        "return": known(episode.total),
        "steps": steps,
        "outcome": episode.outcome,
    }
