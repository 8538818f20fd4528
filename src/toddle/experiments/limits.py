"""The limits of a search, what it has spent of them, and the sentences that say why it stopped.

Nothing here changes a search's course, so a stopped run goes on as an unbroken one would.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from toddle.analysis.records import EvolveSummary, RunSummary
from toddle.analysis.solved import missed_losses
from toddle.analysis.wording import exactly
from toddle.core.kinds import kind_of_hardware
from toddle.core.rounding import to_digits
from toddle.core.validation import Budget
from toddle.engines.base import Outcome
from toddle.experiments.costs import MINUTE_OF_OPERATIONS
from toddle.experiments.options import SearchOptions, option
from toddle.experiments.setup import Setup
from toddle.learning.settings import PPO
from toddle.policy.architecture import Architecture
from toddle.runs.options import StoredOptions
from toddle.search.state import Stateful, fields

LIMITS = ("budget", "budget_steps", "generations", "seconds")
_FEWEST_DEFAULT_STEPS, _MOST_DEFAULT_STEPS = 2_000_000, 500_000_000
_TARGET_BUDGETS = 5
"""With a target and no limit, a search gets this many default budgets."""
_REASONS = {
    "budget": "The search spent its budget of episodes.",
    "budget_steps": "The search spent its budget of steps.",
    "generations": "The search played all its generations.",
    "seconds": "The search ran out of time. The same seed with {limit}{engine} repeats it.",
    "callback": "The callback stopped the search. The same seed with {limit}{engine} repeats it.",
    "exhausted": "The searcher had nothing left to try.",
}


class LimitedOptions(SearchOptions):
    """The options of a search that goes on until something stops it."""

    budget: Budget | None = option(None, "Stop within this many episodes. Default, with no other limit: by the task.")
    budget_steps: Budget | None = option(None, "Stop at about this many steps.")
    generations: Budget | None = option(None, "Stop after this many generations, or tournaments.")
    seconds: Annotated[float, Field(gt=0)] | None = option(None, "Stop after searching for this long.")
    target: float | None = option(
        None, "Stop once fresh episodes confirm this mean return. Alone, it gets five default budgets."
    )

    @property
    def limits(self) -> tuple[float | None, ...]:
        """The values of the `LIMITS`, in their order."""
        return self.budget, self.budget_steps, self.generations, self.seconds

    @property
    def limited(self) -> bool:
        """Whether the search ends even if it never reaches a target."""
        return any(self.limits)

    def learning_operations(self, architecture: Architecture) -> float:
        """Return what learning from a step costs, beside playing it."""
        return 0


def default_budget(setup: Setup[LimitedOptions]) -> dict[str, int]:
    """Return the limits of a search that was given none.

    That is a few seconds of a cheap compiled task, a minute of a dear one, or a minute or two of a real environment. A
    search for a target gets several times as much, since it stops as soon as it has reached the target.
    """
    operations = setup.costs.step_operations + setup.options.learning_operations(setup.architecture)
    steps = max(_FEWEST_DEFAULT_STEPS, min(_MOST_DEFAULT_STEPS, int(MINUTE_OF_OPERATIONS / operations)))
    steps = int(to_digits(steps))
    if setup.options.target is not None:
        steps *= _TARGET_BUDGETS
    return {"budget": steps // 100, "budget_steps": steps}


class Tally(Stateful):
    """What the search has spent on scaling, generations and screens of the target."""

    checkpoint_fields = fields(
        "generations", "episodes", "screening_episodes", "steps", "failures", "seconds", "episode_length"
    )

    def __init__(self) -> None:
        self.generations = self.episodes = self.screening_episodes = self.steps = self.failures = 0
        self.seconds = 0.0
        self.episode_length = 0.0
        """The mean steps of an episode in the last batch."""

    def add(self, outcome: Outcome) -> None:
        episodes, steps = outcome.returns.size, int(outcome.steps.sum())
        self.episodes += episodes
        self.steps += steps
        self.episode_length = steps / episodes

    def share_spent(self, options: LimitedOptions) -> float | None:
        """Return the fraction of the nearest limit that is spent, or None."""
        spent = zip((self.episodes, self.steps, self.generations, self.seconds), options.limits, strict=True)
        return max((amount / limit for amount, limit in spent if limit), default=None)

    def limit_met(self, options: LimitedOptions, episodes: int, steps: float) -> str | None:
        """Return the option that forbids playing so many more episodes and steps, if any does."""
        if options.budget and self.episodes + episodes > options.budget:
            return "budget"
        if options.budget_steps and self.steps + steps > options.budget_steps:
            return "budget_steps"
        if options.generations and self.generations >= options.generations:
            return "generations"
        if options.seconds and self.seconds >= options.seconds:
            return "seconds"
        return None


def describe_limits(options: LimitedOptions, method: str) -> str:
    """Return the sentence that says what will end the search."""
    units = zip(options.limits, ("episode", "step", "generation", "second"), strict=True)
    stops = [f"1 {unit}" if limit == 1 else f"{exactly(limit)} {unit}s" for limit, unit in units if limit]
    if options.target is not None:
        stops.append(f"the target of {exactly(options.target)}")
    return f"Searching with {method} until {' or '.join(stops)}."


def why_stopped(summary: EvolveSummary) -> str:
    """Return the sentences that say what ended a finished search."""
    if summary["stopped_by"] == "target":
        return _how_reached(summary)
    missed = "" if summary["target"] is None else " The target, {target:g}, was not confirmed."
    name, total = _repeating_limit(summary)
    words = {"engine": engine_to_repeat(summary), "limit": f"--{name.replace('_', '-')} {total}"}
    return (_REASONS[summary["stopped_by"]] + missed).format_map({**summary, **words})


def _repeating_limit(summary: EvolveSummary) -> tuple[str, int]:
    """Return the limit that stops a search where this one stopped. An update of PPO may end no episode."""
    return (
        ("budget_steps", summary["total_steps"]) if summary["method"] == PPO else ("budget", summary["total_episodes"])
    )


def engine_to_repeat(summary: RunSummary) -> str:
    """Return the flag, after a space, that keeps a run's engine. `auto` may choose another if a limit is changed."""
    return f" --engine {summary['engine']}" if summary.get("audit") or summary.get("engine_reason") else ""


def _how_reached(summary: EvolveSummary) -> str:
    target = f"the target, {summary['target']:g}"
    if not (confirmation := summary.get("confirmation")):
        return f"The search stopped at {target}, by the first release's test, which luck alone could pass."
    episodes = confirmation["episodes"] or 0
    finding = f"fresh episodes confirmed {target}"
    if kind_of_hardware(summary["engine"]):
        finding = f"fresh trials averaged above {target}, but are too few to confirm it"
    return f"{episodes:,} {finding}. {missed_losses(episodes)}"


def repeating_options(options: Mapping[str, Any], summary: EvolveSummary | None) -> dict[str, Any]:
    """Return stored options, with a budget in place of a stop that would not fall at the same moment again."""
    if summary and (StoredOptions.of(options).seconds or summary["stopped_by"] == "callback"):
        return dict(options) | dict.fromkeys(LIMITS) | dict([_repeating_limit(summary)])
    return dict(options)
