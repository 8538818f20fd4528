"""A study, as Python users hold it."""

from functools import cached_property
from typing import Literal, Self

from toddle.analysis.results_table import ResultsTable
from toddle.api.run import Run
from toddle.core.errors import InputError, suggest
from toddle.policy.policy import Policy
from toddle.report.study import text as study_text
from toddle.studies.results import tables
from toddle.studies.results.overview import overview
from toddle.studies.results.records import StudySummary
from toddle.studies.results.rows import Results
from toddle.studies.results.summary import summary_so_far

TableName = Literal["cells", "repeats", "comparisons", "curves", "tuning", "pilots", "aggregate", "profile"]


class Study(Run[StudySummary]):
    """A study's results, also while it is unfinished."""

    @cached_property
    def _results(self) -> Results:
        return Results(self.store)

    @cached_property
    def _summary(self) -> StudySummary:
        return summary_so_far(self._results)

    @property
    def summary(self) -> StudySummary:
        return {"run": super().summary["run"], **self._summary}

    def table(self, of: TableName = "cells") -> tables.Rows:
        """Return flat rows, as in the CSV files: `pandas.DataFrame(study.table("repeats"))`."""
        if of not in tables.TABLES:
            raise InputError(f'A study has no table "{of}". {suggest(str(of), tables.TABLES)}')
        return tables.TABLES[of](self._results, self._summary)

    def results_table(self) -> ResultsTable:
        """Return what `toddle export --to latex` lays out."""
        return overview(self._results, self._summary)

    def champion(self, cell: int, repeat: int | None = None) -> Policy:
        """Return the policy that one repeat of a cell found: by default its best."""
        results = self._results
        if cell in range(len(results.tables), results.design.cell_count):
            raise InputError(f"Cell {cell} holds outside results, which have no policy.")
        if cell not in range(cells := len(results.tables)):
            raise InputError(
                f'Give a cell\'s number, from 0 to {cells - 1}, not {cell!r}. `table("cells")` lists them.'
            )
        if (repeat or 0) not in range(results.repeats(cell)):
            raise InputError(f"This study has no repeat {repeat or 0} of cell {cell}. Both count from 0.")
        return results.policy(cell, results.best_repeat(cell) if repeat is None else repeat)

    @property
    def policy(self) -> Policy:
        example = tables.policy_file(0)
        raise InputError(f"A study has a best policy for each cell. Name one: {example}, or study.champion(0).")

    def with_report(self, wanted: bool = True) -> Self:
        """Write the tables and policies, and the report too if it is `wanted`."""
        if self.folder:
            tables.write_files(self.folder, self._results, self._summary)
        super().with_report(wanted)
        return self

    def __repr__(self) -> str:
        return "\n".join(study_text.lines(self._results.design, self._summary))

    def _repr_html_(self) -> str:
        return study_text.html(self._results.design, self._summary)
