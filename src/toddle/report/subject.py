"""What a page builder is given."""

import re
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from toddle.analysis.champion import stored_metric
from toddle.core.arguments import missing_secrets
from toddle.core.errors import ToddleError
from toddle.core.kinds import kind_of
from toddle.core.metric import Metric
from toddle.core.randomness import Stream, stream_key
from toddle.engines.rollout import Rollout, roll_out
from toddle.policy.policy import POLICY_FILE
from toddle.runs.store import Store
from toddle.tasks.task import Task


@dataclass(frozen=True)
class Subject:
    store: Store
    task: Task | None
    """The run's task. It is None for a study, and when it names code that the user has not repeated with --task."""
    threshold: float | None
    """The run's own threshold, unless the user gave another."""
    film: bool = True
    """Whether to film the champion. It is False when only the figures are wanted."""

    @property
    def seed(self) -> int:
        return self.store.record.resolved.seed

    @property
    def metric(self) -> Metric | None:
        """What took the return's place in every score."""
        return stored_metric(self.store)

    @property
    def outcome_label(self) -> str:
        """What an episode is judged by, for an axis."""
        return self.metric.label if self.metric else "Return"

    @cached_property
    def champion_mark(self) -> bytes:
        """What a report's film holds to say which policy it shows."""
        genome = self.store.policy.genome.tobytes() if self.store.policy else b""
        return f"champion {sha256(genome).hexdigest()[:16]}".encode()

    def earlier_film(self, path: Path) -> bytes | None:
        """Return a film from an earlier report, if it shows the present champion."""
        if not (self.store.folder and (path := self.store.folder / path).is_file()):
            return None
        film, policy = path.read_bytes(), self.store.folder / POLICY_FILE
        # The first release's films have no mark, but each was made after the policy that it shows.
        unmarked = self.store.record.first_version == 1 and not re.search(rb"champion [0-9a-f]{16}", film)
        is_current = unmarked and policy.is_file() and path.stat().st_mtime >= policy.stat().st_mtime
        return film if is_current or self.champion_mark in film else None

    @cached_property
    def episode(self) -> Rollout | str:
        """One fresh episode of the champion, filmed if it can be; or the reason that there is none."""
        if reason := kind_of(self.store.record.task).why_not_filmed(self.store):
            return reason
        if self.store.policy is None:
            return "the run has no champion yet."
        if self.task is None and missing_secrets(self.store.policy.task.env_args):
            return "the task needs a secret, which toddle does not store. Repeat it with --env-arg."
        if self.task is None and not self.store.policy.task.names_code:
            return "the task cannot be made on this machine."
        if self.task is None and self.store.policy.task.wrappers_name_code:
            flags = "--wrapper" if self.store.policy.task.identity.home is None else "--task and --wrapper"
            return f"the task's wrappers are Python code, which toddle runs only when you repeat them with {flags}."
        if self.task is None and (kind := self.store.policy.task.identity.file_kind):
            return f"the task is {kind.file_noun}, which toddle loads only when you repeat it with --task."
        if self.task is None:
            return "the task is Python code, which toddle runs only when you repeat it with --task."
        try:
            return roll_out(self.task, self.store.policy, film_seed(self.seed), self.film)
        except ToddleError as error:
            return str(error)


def film_seed(run_seed: int) -> int:
    """Return the seed of the episode that a run's report shows. It is short enough to type."""
    return stream_key(run_seed, Stream.FILM) % 1_000_000_000
