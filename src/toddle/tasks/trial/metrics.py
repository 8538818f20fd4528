"""What --metric needs of a task: a trial that finds the metric, and a wrapper for those of the whole episode."""

import time
from dataclasses import replace
from itertools import islice
from typing import Any

import gymnasium
import numpy as np

from toddle.core.errors import InputError, suggest
from toddle.core.metric import Metric
from toddle.tasks.task import Task
from toddle.tasks.trial.episodes import LONGEST_UNLIMITED_EPISODE, Trial, numbers_in

_MOST_EPISODES, _PATIENCE_SECONDS = 1000, 5.0
"""How long the trial looks for a metric that the task reports only now and then."""


class EpisodeTotal(gymnasium.Wrapper):
    """Adds to each step's `info` the metric's total over the episode so far. A step without the entry adds 0."""

    def __init__(self, env: gymnasium.Env, metric: Metric) -> None:
        super().__init__(env)
        self._entry, self._name, self._how = metric.entry, metric.name, metric.total
        self._sum, self._steps = 0.0, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._sum, self._steps = 0.0, 0
        return self.env.reset(seed=seed) if options is None else self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        value = float(info.get(self._entry, 0.0))
        self._sum += abs(value) if self._how == "any" else value
        self._steps += 1
        total = self._sum / self._steps if self._how == "mean" else self._sum
        info = {**info, self._name: total > 0 if self._how == "any" else total}
        return observation, reward, terminated, truncated, info


def with_metric_found(task: Task, env: gymnasium.Env) -> Task:
    """Return the task once random actions show that it reports its metric. A misspelt one would always score 0."""
    if (metric := task.spec.judged_by) is None:
        return task
    trial, deadline = Trial(task), time.monotonic() + _PATIENCE_SECONDS
    trial.check_interface(env)
    at_any_step: dict[str, Any] = {}
    for number in range(_MOST_EPISODES):
        for _ in islice(trial.steps(env, trial.seed(number), number), 1, LONGEST_UNLIMITED_EPISODE):
            at_any_step |= (last := numbers_in(trial.info))
            if metric.total and metric.entry in last:
                return _checked(task, metric, is_flag=metric.total == "any")
        if metric.entry in last:
            is_flag = isinstance(last[metric.entry], bool)
            if number and not is_flag:
                raise InputError(
                    f"{task.spec.name} reports {metric.entry} at the end of only some episodes, so the others have no "
                    f"score. Report it in all, or use --metric sum:{metric.entry} or any:{metric.entry}."
                )
            return _checked(task, metric, is_flag)
        if time.monotonic() > deadline:
            break
    raise _not_found(task, metric, set(at_any_step) - {metric.name if metric.total else ""})


def _checked(task: Task, metric: Metric, is_flag: bool) -> Task:
    if not is_flag:
        return task
    low, high = sorted([0, metric.sign])
    if (threshold := task.spec.threshold) is not None and threshold != np.clip(threshold, low, high):
        raise InputError(f"{task.spec.metric} is a rate, so its threshold should be from {low} to {high}.")
    return replace(task, flags=task.flags | {metric.name})


def _not_found(task: Task, metric: Metric, seen: set[str]) -> InputError:
    if metric.entry in seen:
        return InputError(
            f"{task.spec.name} reports {metric.entry}, but not at an episode's last step. "
            f"Use --metric any:{metric.entry}, sum:{metric.entry} or mean:{metric.entry}."
        )
    hint = suggest(metric.entry, seen) if seen else "Its info held no number at all."
    return InputError(
        f'{task.spec.name} did not report "{metric.entry}" under random actions. {hint} '
        "A rare event has to be reported when it is false too."
    )
