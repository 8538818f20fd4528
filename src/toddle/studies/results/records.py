"""The records in a study's summary and forecast. docs/reference.md says what each key means.

They follow the conventions of `toddle.analysis.records`.
"""

from collections.abc import Sequence
from typing import Final, NotRequired, TypedDict

from pydantic import JsonValue

from toddle.analysis.records import AuditSummary


class Estimate(TypedDict):
    """A cell's repeats by one metric, and their interquartile mean with its 95% interval."""

    scores: list[float | None]
    iqm: float | None
    low: float | None
    high: float | None


class TimeToSolve(TypedDict):
    solved: int
    censored: int
    median: float | None
    low: float | None
    high: float | None


class CellOutcome(TypedDict, total=False):
    """What a cell has once one of its repeats has finished. Only a guess cell has `mean` and the keys below it."""

    best_repeat: int
    failed_champions: int
    failure_share: float
    champion_episodes: int
    metrics: dict[str, float | None]
    metric_episodes: dict[str, int]
    time_to_solve: TimeToSolve | None
    mean: float | None
    solving_share: float | None
    pic: float | None
    poic: float | None
    pic_shuffled: float | None
    poic_shuffled: float | None


GUESS_MEANS: Final = ("mean", "solving_share", "pic", "poic", "pic_shuffled", "poic_shuffled")
"""These keys of a guess cell are means over its repeats."""


class CellSummary(Estimate, CellOutcome):
    label: str
    options: dict[str, JsonValue]
    baseline: bool
    error: str | None
    seeds: list[int]
    engine_reason: NotRequired[str | None]
    audit: NotRequired[AuditSummary | None]
    outside: NotRequired[bool]
    tuned: NotRequired[str | None]
    """The candidate that won the cell's tuning."""
    search_steps: NotRequired[float | None]
    search_seconds: NotRequired[float | None]
    """These two are the means of a repeat."""


class ComparisonSummary(TypedDict):
    """The fields of `toddle.analysis.comparisons.Comparison`."""

    a: int
    b: int
    probability: float
    p: float
    different: bool


def ahead_and_behind(comparison: ComparisonSummary) -> tuple[int, int]:
    """Return the two cells, with the likelier winner first."""
    a, b = comparison["a"], comparison["b"]
    return (a, b) if comparison["probability"] >= 0.5 else (b, a)


def winning_chance(comparison: ComparisonSummary) -> float:
    """Return the chance that a repeat of the likelier winner beats one of the other cell."""
    return max(comparison["probability"], 1 - comparison["probability"])


class Detectable(TypedDict):
    difference: float | None
    probability: float


class Power(TypedDict):
    """The size of difference that the study could have detected on one task."""

    repeats_needed: int | None
    detectable: Detectable | None


class TaskRanking(Power):
    order: list[int]
    """The task's cells that have results, best first."""
    different: int
    verdict: str


class BaselineScore(TypedDict):
    score: float | None
    low: float | None
    high: float | None


class BaselineScores(TypedDict):
    random: BaselineScore
    constant: BaselineScore


class Difficulty(TypedDict, total=False):
    """What only a guess study says of a task. PIC and POIC are those of all its cells together."""

    pic: float | None
    poic: float | None
    baselines: BaselineScores
    too_little: bool


class StudyTaskSummary(TaskRanking, Difficulty):
    label: str
    cells: list[int]
    enough: NotRequired[int | None]
    """In a ladder, the simplest cell that is enough."""
    score_range: NotRequired[list[float]]
    """The scores that count as 0 and 1 in the study's `aggregate`, if it has one."""


class Aggregate(TypedDict):
    """One method's interquartile mean of normalised scores, over all tasks."""

    label: str
    iqm: float | None
    low: float | None
    high: float | None


class Ranking(TypedDict):
    """The study's cells, ranked by one metric."""

    metric: str
    verdict: str
    cells: Sequence[Estimate]
    comparisons: list[ComparisonSummary]
    tasks: Sequence[TaskRanking]


class StudySummary(TypedDict):
    """The summary ranks the cells by the study's first metric, and its `other_metrics` by the rest."""

    run: NotRequired[str | None]
    title: str
    command: str
    seed: int
    seeds: int
    reproducible: bool
    total_episodes: int
    total_steps: int
    seconds: float
    metric: str
    verdict: str
    cells: list[CellSummary]
    comparisons: list[ComparisonSummary]
    tasks: list[StudyTaskSummary]
    other_metrics: list[Ranking]
    aggregate: NotRequired[list[Aggregate]]
    tuning_episodes: NotRequired[int]
    pilot_episodes: NotRequired[int]


def rankings(summary: StudySummary) -> list[Ranking]:
    """Return the study's ranking by each of its metrics, in their order."""
    first = Ranking(
        metric=summary["metric"],
        verdict=summary["verdict"],
        cells=summary["cells"],
        comparisons=summary["comparisons"],
        tasks=summary["tasks"],
    )
    return [first, *summary["other_metrics"]]


class CellForecast(TypedDict):
    label: str
    options: dict[str, JsonValue]
    seconds: list[float]


class Forecast(TypedDict):
    """The expected cost of a study. Each `seconds` is a range: the least and the most."""

    title: str
    seeds: int
    cells: list[CellForecast]
    seconds: list[float]
    comparisons: int
    bytes: int
    tuning_runs: int
    pilot_cells: int
    """The number of cells among which pilot guesses will choose. `cells` lists as many as they will keep."""
