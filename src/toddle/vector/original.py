"""The one real environment behind a compiled vector environment. It is traced, it audits, and it draws the pictures."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium

from toddle.engines.audited.compiled_copy import TracedCopy
from toddle.engines.camera import headless_opengl
from toddle.lanes.numbers import Number
from toddle.tasks.dynamics import Dynamics, native_dynamics
from toddle.tasks.native import NativeEnv, same_kind
from toddle.tasks.task import Task
from toddle.tracing.episodes.real import unnoticed
from toddle.vector.audit import RunningAudit
from toddle.vector.episodes import Episodes


class Original(ABC):
    dynamics: Dynamics
    audit: RunningAudit | None = None
    has_physics = False

    def __init__(self, env: gymnasium.Env) -> None:
        self._env = env
        with unnoticed():
            self.first_info = env.reset(seed=0)[1]
        self.forget_picture()

    def picture(self, episodes: Episodes) -> Any:
        """Render environment 0."""
        self._follow(episodes)
        with headless_opengl(self._env):
            return self._env.render()

    @abstractmethod
    def _follow(self, episodes: Episodes) -> None:
        """Bring the real environment to where environment 0 is."""

    def forget_picture(self) -> None:
        self._shown: tuple[int, int] | None = None

    def close(self) -> None:
        self._env.close()


class NativeOriginal(Original):
    """A native task is compiled from its own methods, so there is nothing to audit."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        assert isinstance(env.unwrapped, NativeEnv)
        self._native, self.dynamics = env.unwrapped, native_dynamics(env.unwrapped.task)

    def _follow(self, episodes: Episodes) -> None:
        state = episodes.stepper.environments.state(len(self.dynamics.state_types))
        self._native.state = same_kind(self._native.state, [Number(numbers[0]) for numbers in state])


class TracedOriginal(Original):
    audit: RunningAudit

    def __init__(self, task: Task, copy: TracedCopy) -> None:
        super().__init__(copy.traced.env)
        self._copy, self.audit, self.has_physics = copy, RunningAudit(task, copy), copy.traced.has_physics

    @property
    def dynamics(self) -> Dynamics:  # type: ignore[override]
        return self._copy.traced.dynamics

    def _follow(self, episodes: Episodes) -> None:
        """It takes the episode's actions, from where the last picture or audit left it."""
        stepper, traced = episodes.stepper, self._copy.traced
        seed = int(stepper.seeds[0])
        if self._shown != (seed, self.audit.episodes):
            self._copy.replays.play(lambda *_: None, seed, steps=0, reads_state=False)
            self._shown, self._steps = (seed, self.audit.episodes), 0
        with unnoticed(), traced.shared_draws(seed, search=traced.untraced_reset is not None) as begin_draws:
            for action in episodes.episode(0, since=self._steps).actions:
                self._steps += 1
                begin_draws(self._steps)
                self._env.step(action)
        if self.has_physics:
            # Rounding soon parts two runs of a simulation, and the picture must show the compiled one.
            traced.pose([numbers[0] for numbers in stepper.environments.state(len(traced.state_names))])
