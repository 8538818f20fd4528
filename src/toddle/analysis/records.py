"""The records in the summaries of guess, evolve and eval. docs/reference.md says what each key means.

They are typed dictionaries, because users get them as `run.summary` and as JSON. A number that is unknown is None.
A key that is `NotRequired` is absent from what the first release stored, unless its docstring gives another reason.
"""

import math
from typing import Literal, NotRequired, TypedDict

Finding = Literal["failed", "trivial", "solved", "unconfirmed", "lucky", "unsolved", "better", "no-better", "unjudged"]


def known(value: float) -> float | None:
    """Return a number as a record holds it, which is None unless it is finite."""
    return float(value) if math.isfinite(value) else None


def nan_if_unknown(value: float | None) -> float:
    """Return a record's number for arithmetic. Every comparison with an unknown one is false."""
    return math.nan if value is None else value


class MeanReturn(TypedDict):
    """One policy's mean return with its 95% interval. Failed episodes are counted, and left out of the mean."""

    score: float | None
    low: float | None
    high: float | None
    episodes: int
    failures: int
    count: NotRequired[int]
    """Only for a rate, which is a --metric that was 0 or 1 in every episode: the episodes in which it was 1."""


class Score(MeanReturn):
    metrics: dict[str, float | None]
    metric_episodes: NotRequired[dict[str, int]]
    """The episodes behind each metric that some of the others lacked."""


class Champion(Score):
    solved: NotRequired[bool | None]
    """None without a threshold."""
    search_score: float | None
    sample: NotRequired[int]
    """Only in a guess run: the champion's place among the guesses."""
    generation: NotRequired[int]
    """Only in an evolve run: the generation whose best the champion was."""


class Baseline(MeanReturn):
    solved: NotRequired[bool | None]
    action: NotRequired[object]
    """The action, which only the constant baseline has."""


class Baselines(TypedDict):
    random: Baseline
    constant: Baseline


class Proportion(TypedDict):
    """A fraction with its exact 95% interval."""

    fraction: float
    low: float
    high: float


class Share(Proportion):
    count: int


class Confirmed(Share):
    """The share of the retried solvers that reached the threshold again."""

    retried: int
    episodes: int
    fresh: MeanReturn


class GuessesNeeded(TypedDict):
    estimate: int | None
    low: int | None
    high: int | None
    confirmed: int | None


class Failures(TypedDict):
    episodes: int
    networks: int


class VarianceShares(TypedDict):
    network: float
    start: float
    """The share that comes from the initial state, and from other chance within an episode."""


class Capacities(TypedDict):
    pic: float | None
    poic: float | None
    pic_shuffled: float | None
    poic_shuffled: float | None


class GuessMeasures(Capacities):
    """What a guess run's returns show at one threshold."""

    samples: int
    mean: float | None
    threshold: float | None
    solved: Share | None
    confirmed: Confirmed | None
    guesses_needed: GuessesNeeded | None
    failures: Failures
    baselines: Baselines | None
    variance: VarianceShares | None
    information_samples: int
    champion: NotRequired[Champion]
    """Absent until the run has one."""


class GuessFindings(GuessMeasures):
    finding: Finding | str
    """A kind of task may give a word of its own."""
    verdict: str


class AuditSummary(TypedDict):
    episodes: int
    agrees: bool


class TaskSummary(TypedDict):
    task: str
    wrappers: NotRequired[list[str]]
    mask: NotRequired[bool]
    metric: NotRequired[str | None]
    """What took the return's place in every score."""
    metric_of: NotRequired[Literal["last step", "episode"] | None]


class RunSummary(TaskSummary):
    """The keys that guess and evolve share."""

    run: NotRequired[str | None]
    """The run's folder. It is added as the run is read, since a folder can be moved."""
    engine: str
    engine_reason: NotRequired[str | None]
    audit: NotRequired[AuditSummary | None]
    seed: int
    reproducible: bool
    total_episodes: int
    total_steps: int
    search_seconds: float


class GuessSummary(RunSummary, GuessFindings):
    """A finished guess run."""

    shortened: NotRequired[list[str]]
    """The options that a time limit lowered as the run went."""


class Confirmation(TypedDict):
    """The tests of an evolve run's target."""

    tests: int
    total_episodes: int
    """The episodes of all the tests."""
    episodes: int | None
    """The episodes of the test that the champion passed, if it passed one."""
    low: float | None
    """The lower bound on the champion's mean return that its test gave."""


class EvolveSummary(RunSummary):
    """A finished evolve run, in simulation or on hardware."""

    method: str
    stopped_by: str
    generations: int
    failures: int
    selection_episodes: int
    threshold: float | None
    target: float | None
    confirmation: NotRequired[Confirmation | None]
    champion: Champion
    finding: NotRequired[str]
    """Absent unless the kind of task has a word for what its champion does."""


class EvalSummary(Score, TaskSummary):
    engine: str
    seed: int
