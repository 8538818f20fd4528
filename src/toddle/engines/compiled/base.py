"""What the two compiled engines have in common."""

from toddle.engines.base import Engine
from toddle.policy.architecture import Architecture
from toddle.tasks.dynamics import native_dynamics
from toddle.tasks.task import Task


class CompiledEngine(Engine):
    fresh_episodes = 1000

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        assert task.spec.max_steps, "a native task is resolved with a step limit"
        self.max_steps = task.spec.max_steps
        # Tracing it now also finds a task's faults before a run has made its folder.
        dynamics = native_dynamics(task.native) if task.native else task.traced
        assert dynamics, "an ordinary environment is traced before its engine opens"
        self.dynamics = dynamics

    def step_operations(self, architecture: Architecture) -> float:
        return self.dynamics.operations + architecture.size

    def worst_cost(self, architecture: Architecture, episodes: int) -> float:
        """Return the operations that these episodes would take, were each to reach the step limit."""
        return episodes * self.max_steps * self.step_operations(architecture)
