"""A run, as Python users hold it."""

from collections.abc import Mapping
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from toddle.core.arguments import missing_secrets
from toddle.core.arrays import Arrays, Floats
from toddle.core.errors import InputError
from toddle.experiments.archive import Archive, makes_archive
from toddle.policy.policy import Policy
from toddle.runs.store import Store
from toddle.tasks.resolve import reopen_task
from toddle.tasks.task import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run[SummaryT: Mapping[str, object]]:
    """A run's results. `SummaryT` is the record that sums up its command."""

    def __init__(
        self, store: Store, task: Task | None = None, task_source: Any = None, env_args: Mapping[str, Any] | None = None
    ) -> None:
        """`task_source` and `env_args` are as the user gave them in this process, and so may be used again."""
        self.store, self._task, self.task_source, self.given_env_args = store, task, task_source, dict(env_args or {})

    @property
    def folder(self) -> Path | None:
        """The run's folder, or None until it is saved."""
        return self.store.folder

    @property
    def summary(self) -> SummaryT:
        """What `--json` prints. Until a guess or evolve run is finished, it holds only `run`."""
        return cast(SummaryT, {"run": str(self.folder) if self.folder else None, **self.store.record.summary})

    @property
    def options(self) -> dict[str, Any]:
        """Every option, as resolved."""
        return dict(self.store.record.options)

    @cached_property
    def returns(self) -> Floats:
        """A guess run's returns, shape (samples, episodes), with NaN for a failed episode."""
        if self.store.record.command != "guess":
            raise AttributeError("Only a guess run has `returns`.")
        if not (table := self.store.table("returns")):
            raise InputError(f"{self.folder} was stopped before it stored any returns. {self.store.remedy}")
        return table["returns"]

    @property
    def history(self) -> Arrays:
        """An evolve or train run's table of generations, by column. docs/evolution.md names the columns."""
        if self.store.record.command not in ("evolve", "train"):
            raise AttributeError("Only an evolve or train run has `history`.")
        return self.store.table("generations")

    @cached_property
    def archive(self) -> Archive:
        """A finished map-elites run's elites."""
        if not makes_archive(self.store):
            raise AttributeError("Only a run of --method map-elites has `archive`.")
        return Archive.of_run(self.store)

    @property
    def policy(self) -> Policy:
        """The champion."""
        if self.store.policy is None:
            raise InputError(f"{self.folder} has no champion yet. {self.store.remedy}")
        return self.store.policy

    @property
    def task(self) -> Task | None:
        """The task, unless it needs Python code or a secret that this process was not given."""
        spec = self.store.record.task
        if self._task is None and spec and not spec.names_code and not missing_secrets(spec.env_args):
            self._task = reopen_task(spec)
        return self._task

    def figures(self) -> dict[str, Figure]:
        """Return the report's figures, by name."""
        from toddle.report.build import figures

        return figures(self.store, self.task)

    def save(self, folder: str | PathLike[str], report: bool = True) -> Self:
        """Store the run in a new folder, which it then lives in."""
        self.store = self.store.copy_to(folder)
        return self.with_report(report)

    def with_report(self, wanted: bool = True) -> Self:
        """Write report.html and the figures, if the run has a folder."""
        if wanted and self.folder:
            from toddle.report.build import write_report

            write_report(self.store, self.task)
        return self

    def __repr__(self) -> str:
        from toddle.report.text import summary_lines

        return "\n".join(summary_lines(self.store))

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())
