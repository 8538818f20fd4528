"""Rocking a weak car out of a valley (Moore 1990), with Gymnasium's constants."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from toddle.lanes import clip, cos, where
from toddle.tasks.native import NativeTask, State

LEFT, RIGHT, MAX_SPEED, GRAVITY = -1.2, 0.6, 0.07, 0.0025


@dataclass
class _Valley(NativeTask):
    goal_velocity: float = 0.0

    fast_math = True
    observation_space = Box(-np.inf, np.inf, (2,))

    def reset(self, random: Any) -> State:
        return random.uniform(-0.6, -0.4), 0.0

    def drive(self, state: State, push: Any, goal: float) -> tuple[State, Any]:
        """The next state, and whether the car has arrived."""
        position, speed = state
        speed = clip(speed + push - GRAVITY * cos(3 * position), -MAX_SPEED, MAX_SPEED)
        position = clip(position + speed, LEFT, RIGHT)
        speed = where((position == LEFT) & (speed < 0), 0.0, speed)
        return (position, speed), (position >= goal) & (speed >= self.goal_velocity)


class MountainCar(_Valley):
    action_space = Discrete(3)

    def step(self, state: State, action: Any, random: Any) -> tuple[State, Any, Any]:
        state, arrived = self.drive(state, (action - 1) * 0.001, goal=0.5)
        return state, -1.0, arrived


class MountainCarContinuous(_Valley):
    action_space = Box(-1.0, 1.0, (1,))

    def step(self, state: State, action: Any, random: Any) -> tuple[State, Any, Any]:
        (force,) = action
        state, arrived = self.drive(state, clip(force, -1.0, 1.0) * 0.0015, goal=0.45)
        return state, where(arrived, 100.0, 0.0) - 0.1 * force * force, arrived
