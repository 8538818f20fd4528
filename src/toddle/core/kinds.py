"""Kinds of task: how the general layers ask what is special to a task, without knowing the task.

`toddle/__init__.py` registers the kinds, so every process loads this file and theirs. None may import a library at
its top: a kind's methods import what they need when they are called.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toddle.core.task_spec import TaskSpec
    from toddle.engines.audited.compiled_copy import Tracer
    from toddle.export.blueprint import Driver, Labels
    from toddle.policy.policy import Policy
    from toddle.report.page import Page
    from toddle.report.subject import Subject
    from toddle.runs.store import Store


class TaskKind:
    """An ordinary task. Another kind overrides what is special to it."""

    ids: Collection[str] = ()
    """Its Gymnasium ids. They compile, take 64-bit seeds, and need no trial to show that episodes are independent."""
    file_suffixes: tuple[str, ...] = ()
    """The endings, in lower case, of the data files that are named as its tasks."""
    file_noun = ""
    """What a message calls such a file."""
    engines: Mapping[str, str] = {}
    """Its own engines of the real environment, as name: "module:Class". `auto` prefers them to `gym`."""
    hardware_engine: str | None = None
    """The name of its engine that plays on hardware, where episodes are few and cannot be played again."""
    policies: Mapping[str, Path] = {}
    """The policy files that it ships, by the names that users give for them."""

    def recognises(self, spec: TaskSpec) -> bool:
        """Whether a stored task is of this kind."""
        return False

    def maker(self, file: str) -> Callable[..., Any]:
        """Return the function that makes the environment of a file with one of `file_suffixes`."""
        raise NotImplementedError

    def arguments_to_fit(self, spec: TaskSpec) -> dict[str, Any]:
        """Return the arguments with which a file of this kind takes the actions of a policy made for `spec`."""
        return {}

    def check_same_details(self, stored: TaskSpec, found: TaskSpec) -> bool:
        """Return whether a run can go on with the details that its task has now. It may refuse with its own reason."""
        from toddle.core.files import plain

        return bool(plain(stored.details) == plain(found.details))

    def tracer(self, spec: TaskSpec) -> Tracer | None:
        """Return what records the task in the graph, or None if its own Python is to be traced."""
        return None

    def finding(self, store: Store) -> str | None:
        """Return one word for what a run's champion does, which becomes the summary's `finding`."""
        return None

    def headline(self, store: Store) -> str | None:
        """Return a sentence on what a run's champion does, which opens the printed summary."""
        return None

    def hardware_page(self, subject: Subject) -> Page:
        """Return the page of a run on `hardware_engine`."""
        raise NotImplementedError

    def why_not_filmed(self, store: Store) -> str | None:
        """Return the reason, if there is one, that a report should play no episode of the champion."""
        return None

    def extend_page(self, page: Page, subject: Subject) -> Page:
        """Return a run's page with this kind's own sections in it."""
        return page

    def labels(self, policy: Policy) -> Labels | None:
        """Return what an export should say that the policy's inputs and outputs are."""
        return None

    def driver(self, policy: Policy) -> Driver | None:
        """Return the tables and code that an export needs to drive a machine with the policy."""
        return None

    def main_table(self, store: Store) -> str | None:
        """Return the name of the table that a run exports as CSV by default, if it is not its command's usual one."""
        return None


KINDS: list[TaskKind] = []
_ORDINARY = TaskKind()


def kind_of(spec: TaskSpec | None) -> TaskKind:
    return next((kind for kind in KINDS if spec and kind.recognises(spec)), _ORDINARY)


def kind_of_file(name: str) -> TaskKind | None:
    """Return the kind that makes a task of a file with this name, if any does."""
    return next((kind for kind in KINDS if name.lower().endswith(kind.file_suffixes)), None)


def kind_of_hardware(engine: object) -> TaskKind | None:
    """Return the kind whose hardware the engine of this name plays on, or None for a simulation."""
    return next((kind for kind in KINDS if engine and engine == kind.hardware_engine), None)


def is_own_id(name: str) -> bool:
    return any(name in kind.ids for kind in KINDS)


def own_engines() -> dict[str, str]:
    return {name: home for kind in KINDS for name, home in kind.engines.items()}


def or_shipped(policy: Any) -> Any:
    """Return the file of the shipped policy with this name, unless a file or folder has the name, or else `policy`."""
    shipped = {name: file for kind in KINDS for name, file in kind.policies.items()}
    return shipped[policy] if isinstance(policy, str) and policy in shipped and not Path(policy).exists() else policy
