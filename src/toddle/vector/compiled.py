"""The vector environment of a compiled task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from toddle.core.errors import InputError, RunError
from toddle.engines.audited.replays import Disagreement
from toddle.engines.base import Audit, AuditFailure
from toddle.engines.compiled.stepper import AUTORESET, RESET, STEP
from toddle.lanes.llvm.crew import Crew
from toddle.tasks.task import Task
from toddle.tracing.errors import Untraceable
from toddle.vector.actions import ActionCheck
from toddle.vector.base import Info, MissingAttribute, TaskVectorEnv, Transition
from toddle.vector.episodes import Episodes
from toddle.vector.original import Original

_REAL = 'For real environments, use engine="gym"'
_CONSTANTS = {"observation_space": "single_observation_space", "action_space": "single_action_space"}
_CONSTANTS |= {name: name for name in ("spec", "render_mode", "metadata")}
"""The attributes of an environment that can be read, each with the vector environment's own name for it."""


class CompiledVectorEnv(TaskVectorEnv):
    """A seed repeats these episodes, and not those of Gymnasium's generator."""

    engine = "native"
    _allows_divergence = False

    def __init__(
        self,
        task: Task,
        original: Original,
        num_envs: int,
        crew: Crew,
        autoreset_mode: AutoresetMode,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(task, num_envs, autoreset_mode, render_mode)
        self.workers, self._original, self._audit = crew.workers, original, original.audit
        self._crew, self._failure = crew, ""
        self._stops_divergence = original.has_physics and not self._allows_divergence
        self._checked = ActionCheck(task.action_space, num_envs, original.dynamics.action_type)
        self._episodes = Episodes(task, num_envs, crew, *self._shown())
        self._episodes.open(original.dynamics)
        self._episodes.stepper.next_seeds[:] = np.random.default_rng().integers(2**64, size=num_envs, dtype=np.uint64)
        self._watch()

    @property
    def audit(self) -> Audit | None:
        """How many episodes have been repeated in the real environment. A native task has no other to be held to."""
        return Audit(self._audit.episodes, not self._failure) if self._audit else None

    def snapshot(self) -> dict[str, np.ndarray]:
        """Return what `restore` needs to go on from here."""
        return self._episodes.snapshot()

    def restore(self, snapshot: dict[str, np.ndarray]) -> Any:
        """Play the episodes of a snapshot again, and return their observations."""
        self._running = True
        if self._episodes.replay(snapshot):
            self._answer_alarm()
        self._ended = self._episodes.stepper.orders == AUTORESET
        return self._episodes.results.observations()

    def close_extras(self, **_: Any) -> None:
        self._crew.close()
        self._original.close()

    def _shown(self) -> tuple[spaces.Space, Info | None]:
        """Return the space of an observation, and a real reset's `info`, or None to give no `info`."""
        return self.single_observation_space, self._original.first_info

    def _reset(self, seeds: list[int | None], chosen: np.ndarray, options: Info | None) -> tuple[Any, Info]:
        if self._failure:
            raise AuditFailure(self._failure, self.audit)
        if options:
            raise InputError(f"Compiled environments are reset without options, but got {list(options)}. {_REAL}.")
        stepper = self._episodes.stepper
        if seeds.count(None) < len(seeds):
            given = [number for number in np.flatnonzero(chosen).tolist() if seeds[number] is not None]
            stepper.next_seeds[given] = np.array([int(seeds[number] or 0) % 2**64 for number in given], np.uint64)
        if chosen[0]:
            self._original.forget_picture()
        stepper.orders[chosen] = RESET
        if stepper.advance(RESET):
            self._answer_alarm()
        return self._episodes.results.observations(), self._episodes.results.info(chosen)

    def _step(self, actions: np.ndarray) -> Transition:
        began, episodes, audit, mode = perf_counter(), self._episodes, self._audit, self.metadata["autoreset_mode"]
        actions = self._checked(actions)
        # A step that is cut short, as by Ctrl-C, may leave the environments and their actions out of line.
        self._running = False
        episodes.give(actions)
        if episodes.stepper.advance(STEP | AUTORESET):
            self._answer_alarm()
        if audit and audit.is_due:
            with self._auditing():
                audit.go_on(episodes)
                self._keep_up()
        stepper, final = episodes.stepper, {}
        rewards, terminated, truncated = stepper.rewards.copy(), stepper.terminated.copy(), stepper.truncated.copy()
        if mode is AutoresetMode.SAME_STEP and np.count_nonzero(ended := terminated | truncated):
            final = {"final_obs": episodes.results.one_by_one(ended), "_final_obs": ended}
            final |= {"final_info": episodes.results.info(ended), "_final_info": ended.copy()}
            if stepper.advance(AUTORESET):
                self._answer_alarm()
        transition = episodes.results.observations(), rewards, terminated, truncated, episodes.results.info() | final
        if audit:
            audit.earn(perf_counter() - began)
        self._running = True
        return transition

    def _render(self) -> Any:
        with self._auditing(is_charged=False):
            return self._original.picture(self._episodes)

    def _call(self, indices: Sequence[int], name: str, args: tuple[Any, ...], kwargs: Info) -> tuple[Any, ...]:
        if name == "has_wrapper_attr":
            return (args[0] in _CONSTANTS,) * len(indices)
        if (name := args[0] if name == "get_wrapper_attr" else name) not in _CONSTANTS:
            raise MissingAttribute(f'Compiled environments have no attribute "{name}". {_REAL}.')
        return (getattr(self, _CONSTANTS[name]),) * len(indices)

    def _set_attr(self, name: str, values: list[Any]) -> None:
        raise InputError(f'"{name}" cannot be set in compiled environments. Give it in env_args. {_REAL}.')

    @contextmanager
    def _auditing(self, is_charged: bool = True) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        except (Disagreement, Untraceable) as cause:
            self._running, self._failure = False, f"{self.task.spec.label} has stopped. {cause.sentence} {_REAL}."
            raise AuditFailure(self._failure, self.audit) from cause
        finally:
            if self._audit and is_charged:
                self._audit.spend(perf_counter() - began)

    def _answer_alarm(self) -> None:
        """Make room if an episode lacked it, raise its error if it met one, and note new branches for the audit."""
        assert self._audit
        with self._auditing():
            self._keep_up()
            while True:
                stepper = self._episodes.stepper
                report, bits = stepper.environments.report(), stepper.dynamics.events
                events = bits.found_in(report.event_words)
                if not self._audit.copy.make_room([event for event in events if event.kind == "limit"]):
                    break
                self._keep_up()
            for event in events:
                if event.kind == "error":
                    number = int(bits.happened(event, report.event_words).argmax())
                    self._stop(number, str(Untraceable(event.what, event.place)))
            if self._stops_divergence and report.failed.any():
                self._stop(int(report.failed.argmax()), "its simulation diverged")
            self._audit.note(report.event_words, self._episodes)
            self._watch()

    def _stop(self, number: int, what: str) -> None:
        self._running = False
        raise RunError(f"In environment {number}, {what}. Reset them all to go on. {_REAL}.") from Disagreement(
            f"in a compiled episode {what}"
        )

    def _keep_up(self) -> None:
        """If the task has been compiled again, with more room, play the present episodes on the new code."""
        episodes = self._episodes
        if episodes.stepper.dynamics is not self._original.dynamics:
            snapshot = episodes.snapshot()
            episodes.open(self._original.dynamics)
            episodes.replay(snapshot)
        self._watch()

    def _watch(self) -> None:
        if self._audit:
            stepper = self._episodes.stepper
            stepper.watched[:] = self._stops_divergence, *stepper.dynamics.events.words_of(self._audit.watched())


class BareVectorEnv(CompiledVectorEnv):
    """The environments of toddle's own learner, which resets them itself."""

    _allows_divergence = True
    """The learner counts an episode that diverges as a failure, and goes on."""

    def __init__(self, task: Task, original: Original, num_envs: int, crew: Crew) -> None:
        super().__init__(task, original, num_envs, crew, AutoresetMode.DISABLED)
        self.single_observation_space, _ = self._shown()
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def close_extras(self, **_: Any) -> None:
        """The original and the crew stay open, since they are the run's."""

    def _shown(self) -> tuple[spaces.Space, None]:
        return spaces.Box(-np.inf, np.inf, (self.task.observation_space.size,), np.float32), None
