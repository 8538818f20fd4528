"""`toddle.load_run` and `toddle.load_archive`, and the run, policy or archive behind whatever a user gives for one."""

from os import PathLike
from pathlib import Path
from typing import Any

from toddle.api.run import Run
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.kinds import or_shipped
from toddle.experiments.archive import Archive
from toddle.policy.policy import Policy
from toddle.runs.store import Store


def load_run(path: str | PathLike[str]) -> Run:
    """Open a run folder. No code is run."""
    store = Store.open(path)
    if doubt := store.record.doubt:
        say(doubt)
    if store.has_successor:
        say(f"This is {store.folder} as it last finished, without its unfinished extension.")
    return as_run(store)


def as_run(store: Store) -> Run:
    if store.record.command != "study":
        return Run(store)
    from toddle.api.study_run import Study  # A robot, which loads only policies, is spared its imports.

    return Study(store)


def as_policy(policy: Policy | Run | str | PathLike[str]) -> Policy:
    """Return a policy from itself, a run, a run folder, a policy file, or the name of a shipped one."""
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, Run):
        return policy.policy
    return load_run(policy).policy if Path(policy).is_dir() else Policy.load(or_shipped(policy))


def load_archive(path: str | PathLike[str]) -> Archive:
    """Open the archive of a map-elites run, or a map file. No code is run."""
    return Archive.load(path)


def as_archive(source: Any) -> Archive:
    """Return an archive from itself, a run, a run folder or a map file."""
    if isinstance(source, Archive):
        return source
    if isinstance(source, Run):
        return Archive.of_run(source.store)
    if isinstance(source, str | PathLike):
        return load_archive(source)
    raise InputError(f"{source!r:.60} has no archive. Give a run of --method map-elites, or a map file.")
