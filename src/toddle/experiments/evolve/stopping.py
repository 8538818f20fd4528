"""When a search stops. Nothing here changes its course, so a stopped run goes on as an unbroken one would."""

from collections.abc import Mapping
from typing import Any

from toddle.analysis.records import EvolveSummary
from toddle.analysis.solved import missed_losses
from toddle.analysis.wording import exactly
from toddle.core.kinds import kind_of_hardware
from toddle.engines.base import Outcome
from toddle.experiments.evolve.options import LIMITS, EvolveOptions
from toddle.search.methods import method_name
from toddle.search.state import Stateful, fields

_REASONS = {
    "budget": "The search spent its budget of episodes.",
    "budget_steps": "The search spent its budget of steps.",
    "generations": "The search played all its generations.",
    "seconds": "The search ran out of time. The same seed with --budget {total_episodes} repeats it.",
    "callback": "The callback stopped the search. The same seed with --budget {total_episodes} repeats it.",
    "exhausted": "The searcher had nothing left to try.",
}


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

    def add(self, outcome: Outcome, total_seconds: float) -> None:
        episodes, steps, self.seconds = outcome.returns.size, int(outcome.steps.sum()), total_seconds
        self.episodes += episodes
        self.steps += steps
        self.episode_length = steps / episodes

    def share_spent(self, options: EvolveOptions) -> float | None:
        """The fraction of the nearest limit that is spent, or None."""
        spent = zip((self.episodes, self.steps, self.generations, self.seconds), LIMITS, strict=True)
        return max((amount / limit for amount, name in spent if (limit := getattr(options, name))), default=None)

    def limit_met(self, options: EvolveOptions, coming: int) -> str | None:
        """The option that forbids playing `coming` more episodes, if any does."""
        if options.budget and self.episodes + coming > options.budget:
            return "budget"
        if options.budget_steps and self.steps + coming * self.episode_length > options.budget_steps:
            return "budget_steps"
        if options.generations and self.generations >= options.generations:
            return "generations"
        if options.seconds and self.seconds >= options.seconds:
            return "seconds"
        return None


def describe_limits(options: EvolveOptions) -> str:
    """The sentence that says what will end the search."""
    units = zip(LIMITS, ("episode", "step", "generation", "second"), strict=True)
    limits = [(limit, unit) for name, unit in units if (limit := getattr(options, name))]
    stops = [f"1 {unit}" if limit == 1 else f"{exactly(limit)} {unit}s" for limit, unit in limits]
    if options.target is not None:
        stops.append(f"the target of {exactly(options.target)}")
    return f"Searching with {method_name(options.method)} until {' or '.join(stops)}."


def why_stopped(summary: EvolveSummary) -> str:
    """The sentences that say what ended a finished search."""
    if summary["stopped_by"] == "target":
        return _how_reached(summary)
    missed = "" if summary["target"] is None else " The target, {target:g}, was not confirmed."
    return (_REASONS[summary["stopped_by"]] + missed).format_map(summary)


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
    """Stored options, with a budget in place of a stop that would not fall at the same moment again."""
    if summary and (options["seconds"] or summary["stopped_by"] == "callback"):
        return dict(options) | dict.fromkeys(LIMITS) | {"budget": summary["total_episodes"]}
    return dict(options)
