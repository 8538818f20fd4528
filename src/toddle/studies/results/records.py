"""The records in a study's summary and forecast. docs/studies.md says what each key means.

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
"""The keys of a guess cell that are means over its repeats."""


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


class ComparisonSummary(TypedDict):
    """The fields of `toddle.analysis.comparisons.Comparison`."""

    a: int
    b: int
    probability: float
    p: float
    different: bool


class Detectable(TypedDict):
    difference: float | None
    probability: float


class Power(TypedDict):
    """What the study could have seen on one task."""

    repeats_needed: int | None
    detectable: Detectable | None


class TaskRanking(Power):
    order: list[int]
    """The task's cells that have results, best first."""
    different: int
    verdict: str


class PooledCapacities(TypedDict, total=False):
    """PIC and POIC of all a task's cells together. Only a guess study has them."""

    pic: float | None
    poic: float | None


class Score(TypedDict):
    score: float | None
    low: float | None
    high: float | None


class BaselineScores(TypedDict):
    random: Score
    constant: Score


class Difficulty(TypedDict, total=False):
    """Only a guess study has these."""

    baselines: BaselineScores
    too_little: bool


class TaskSummary(TaskRanking, PooledCapacities, Difficulty):
    label: str
    cells: list[int]
    score_range: NotRequired[list[float]]
    """The scores that count as 0 and 1 in the study's `aggregate`, if it has one."""


class Aggregate(TypedDict):
    """One method's interquartile mean of normalised scores, over all tasks."""

    label: str
    iqm: float | None
    low: float | None
    high: float | None


class Ranking(TypedDict):
    """The study by one metric."""

    metric: str
    verdict: str
    cells: Sequence[Estimate]
    comparisons: list[ComparisonSummary]
    tasks: Sequence[TaskRanking]


class StudySummary(TypedDict):
    """It ranks by the study's first metric, and `other_metrics` by the rest."""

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
    tasks: list[TaskSummary]
    other_metrics: list[Ranking]
    aggregate: NotRequired[list[Aggregate]]
    tuning_episodes: NotRequired[int]
    pilot_episodes: NotRequired[int]


def rankings(summary: StudySummary) -> list[Ranking]:
    """The study by each of its metrics, in their order."""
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
    """Each `seconds` is a range: the least and the most."""

    title: str
    seeds: int
    cells: list[CellForecast]
    seconds: list[float]
    comparisons: int
    bytes: int
    tuning_runs: int
    pilot_cells: int
    """The cells among which pilot guesses will choose. `cells` then lists as many as they will keep."""
