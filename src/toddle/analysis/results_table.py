"""The table of results that goes into a paper, whatever form it then takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from toddle.analysis.records import EvolveSummary, GuessSummary
from toddle.analysis.wording import briefly, number, percent
from toddle.core.task_spec import TaskSpec

RANDOM, CONSTANT = "Random actions", "Constant action"
_SOLVED, _REACH = "solved", "reach it"


class Result(NamedTuple):
    """A score with its 95% interval."""

    value: float | None
    low: float | None
    high: float | None
    notes: tuple[str, ...] = ()
    """Each is a few words, which fit in a narrow column."""
    bold: bool = False
    scores: tuple[float, ...] = ()
    """The repeats behind the value."""
    steps: float | None = None
    seconds: float | None = None
    """These two are what one search cost."""

    @property
    def costs(self) -> list[str]:
        steps = [] if self.steps is None else [f"{briefly(self.steps)} steps"]
        return steps + ([] if self.seconds is None else [f"{number(self.seconds, 3)} s"])


class TaskResults(NamedTuple):
    task: str
    values: dict[str, Result]
    """By the column's heading."""
    threshold: float | None = None
    measure: str | None = None
    """The metric that judges this task in place of the return."""

    @classmethod
    def of(cls, task: str, spec: TaskSpec, values: dict[str, Result], by_score: bool = True) -> Self:
        """Return a task's row. Unless the values are `by_score`, they are of another metric, which has no threshold."""
        if not by_score:
            return cls(task, values)
        return cls(task, values, spec.threshold, spec.judged_by.label if spec.judged_by else None)


class ResultsTable(NamedTuple):
    columns: list[str]
    rows: list[TaskResults]
    total: TaskResults | None
    """All the tasks together."""
    sentences: list[str]
    """What the values are."""

    @property
    def caption(self) -> str:
        """The `sentences`, and what the marks in the table mean."""
        values = [value for row in [*self.rows, *filter(None, [self.total])] for value in row.values.values()]
        notes = [note for value in values for note in value.notes]
        marks = {
            "Brackets hold 95% intervals.": any(value.low != value.high for value in values),
            "Bold values lose to no other in a rank test with Holm's correction.": any(each.bold for each in values),
            "Steps and seconds are those of one search.": any(each.costs for each in values),
            "A percentage is the share of random networks that reach the threshold.": any(_REACH in n for n in notes),
            "Solved means that further episodes confirmed one.": _SOLVED in notes,
        }
        return " ".join([*self.sentences, *filter(marks.__getitem__, marks)])


def baseline_results(baselines: Any) -> dict[str, Result]:
    """Return the columns of a summary's `random` and `constant` baselines."""
    return {RANDOM: _result(baselines["random"]), CONSTANT: _result(baselines["constant"])}


def guessing_notes(solving_share: float | None, solved: bool) -> tuple[str, ...]:
    return () if solving_share is None else (f"{percent(solving_share)} {_REACH}", *[_SOLVED] * solved)


def of_guess(spec: TaskSpec, summary: GuessSummary) -> ResultsTable:
    share, champion = summary["solved"]["fraction"] if summary["solved"] else None, summary["champion"]
    best = _result(champion, guessing_notes(share, bool(champion.get("solved"))))
    best = best._replace(steps=summary["total_steps"], seconds=summary["search_seconds"])
    values = (baseline_results(summary["baselines"]) if summary["baselines"] else {}) | {"Best guess": best}
    return _of_run(spec, values, f"the best of {summary['samples']:,} random networks")


def of_evolve(spec: TaskSpec, summary: EvolveSummary) -> ResultsTable:
    best = _result(summary["champion"])._replace(steps=summary["total_steps"], seconds=summary["search_seconds"])
    values = {summary["method"]: best}
    return _of_run(spec, values, f"the best policy of one search of {summary['total_episodes']:,} episodes")


def _of_run(spec: TaskSpec, values: dict[str, Result], policy: str) -> ResultsTable:
    sentence = f"The mean {'score' if spec.metric else 'return'} of {policy}, on fresh episodes."
    return ResultsTable(list(values), [TaskResults.of(spec.short_label, spec, values)], None, [sentence])


def _result(score: Mapping[str, Any], notes: tuple[str, ...] = ()) -> Result:
    failed = (f"{percent(score['failures'] / score['episodes'])} fail",) if score.get("failures") else ()
    return Result(score["score"], score["low"], score["high"], notes + failed)
