"""The gym engine without processes of its own, for a caller that is already a worker."""

import time

from toddle.core.errors import InputError
from toddle.engines.base import Batch, Engine, Outcome
from toddle.engines.gym.engine import FIRST_STEP_SECONDS, outcome_of, slots_for
from toddle.engines.gym.player import GymPlayer, blaming_the_environment
from toddle.tasks.task import Independence, Task


def refuse_unless_spreadable(task: Task) -> None:
    """Refuse a task whose episodes follow from earlier ones. Each of a cluster's workers would begin them again."""
    if task.independence is Independence.NONE:
        raise InputError(f"{task.spec.name} cannot be spread over a cluster. {task.independence_note} Leave out --ray.")


class InlineGymEngine(Engine):
    name = "gym"

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        refuse_unless_spreadable(task)
        with blaming_the_environment():
            self._player, self._step_seconds = GymPlayer(task), FIRST_STEP_SECONDS

    def play(self, batch: Batch) -> Outcome:
        began, jobs = time.perf_counter(), range(len(batch) * batch.episodes)
        with blaming_the_environment():
            outcome = outcome_of(self.task, batch, [self._player.play(batch, jobs, slots_for(self._step_seconds))])
        self._step_seconds = (time.perf_counter() - began) / outcome.steps.sum()
        return outcome

    def close(self) -> None:
        self._player.close()
