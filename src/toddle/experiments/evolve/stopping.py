"""When a search stops. Nothing here changes its course, so a stopped run goes on as an unbroken one would."""

from collections.abc import Mapping
from math import sqrt
from typing import Any

import numpy as np

from toddle.analysis.wording import exactly
from toddle.core.arrays import Floats
from toddle.experiments.evolve.options import LIMITS, EvolveOptions
from toddle.search.methods import method_name
from toddle.search.state import Stateful

_REASONS = {
    "budget": "The search spent its budget of episodes.",
    "budget_steps": "The search spent its budget of steps.",
    "generations": "The search played all its generations.",
    "seconds": "The search ran out of time. The same seed with --budget {total_episodes} repeats it.",
    "callback": "The callback stopped the search. The same seed with --budget {total_episodes} repeats it.",
    "target": "Fresh episodes confirmed the target, {target:g}.",
    "exhausted": "The searcher had nothing left to try.",
}


class Tally(Stateful):
    """What the search has spent, on everything that it played."""

    def __init__(self) -> None:
        self.generations = self.episodes = self.steps = self.failures = 0
        self.seconds = 0.0
        self.episode_length = 0.0
        """The mean of the last batch."""

    def add(self, episodes: int, steps: int) -> None:
        self.episodes += episodes
        self.steps += steps
        self.episode_length = steps / episodes

    def share_spent(self, options: EvolveOptions) -> float | None:
        """Of the limit that is nearest, if there is any."""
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


class Target(Stateful):
    """Checks on fresh episodes that a leader which seems to reach the target does.

    A short try screens it, and a long one must clear the target by two standard errors. After a miss
    the search plays nine times what the tries cost before another, so that they take at most a tenth of the budget.
    """

    def __init__(self, value: float | None, final_episodes: int) -> None:
        self._value = value
        episodes = max(2, min(100, final_episodes))
        self._stages = (max(1, episodes // 10), episodes)
        self.stage = self.tries = self.episodes = self.rest_until = 0
        self.confirmed = -np.inf

    @property
    def reached(self) -> bool:
        return self._value is not None and self.confirmed >= self._value

    def due(self) -> int:
        """The episodes that the leader owes now."""
        return self._stages[self.stage - 1] if self.stage else 0

    def notice(self, best: float, tally: Tally) -> None:
        if self._value is not None and best >= self._value and tally.episodes >= self.rest_until:
            self.stage = 1

    def judge(self, returns: Floats, tally: Tally) -> None:
        self.tries += 1
        self.episodes += len(returns)
        self.rest_until = tally.episodes + 9 * sum(self._stages[: self.stage])
        mean = float(returns.mean(dtype=float))
        if self.stage == 1:
            self.stage = 2 if self._value is not None and mean >= self._value else 0
            return
        self.stage, low = 0, mean - 2 * float(returns.std(ddof=1, dtype=float)) / sqrt(len(returns))
        if self._value is not None and low >= self._value:
            self.confirmed = low


def describe_limits(options: EvolveOptions) -> str:
    units = zip(LIMITS, ("episodes", "steps", "generations", "seconds"), strict=True)
    stops = [f"{exactly(limit)} {unit}" for name, unit in units if (limit := getattr(options, name))]
    if options.target is not None:
        stops.append(f"a confirmed score of {exactly(options.target)}")
    return f"Searching with {method_name(options.method)} until {' or '.join(stops)}."


def why_stopped(summary: Mapping[str, Any]) -> str:
    missed = summary["target"] is not None and summary["stopped_by"] != "target"
    reason = _REASONS[summary["stopped_by"]] + " The target, {target:g}, was not confirmed." * missed
    return reason.format_map(summary)


def repeating_options(options: Mapping[str, Any], summary: Mapping[str, Any]) -> dict[str, Any]:
    """Stored options, with a budget in place of a stop that would not fall at the same moment again."""
    if summary and (options["seconds"] or summary["stopped_by"] == "callback"):
        return dict(options) | dict.fromkeys(LIMITS) | {"budget": summary["total_episodes"]}
    return dict(options)
