"""Swinging a pendulum up with a weak motor, with Gymnasium's constants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from toddle.lanes import clip, cos, sin, wrap_angle
from toddle.tasks.native import NativeTask, State

MAX_TORQUE, MAX_SPIN, SECONDS = 2.0, 8.0, 0.05


@dataclass
class Pendulum(NativeTask):
    g: float = 10.0

    fast_math = True
    observation_space = Box(-np.inf, np.inf, (3,))
    action_space = Box(-MAX_TORQUE, MAX_TORQUE, (1,))

    def reset(self, random: Any) -> State:
        return random.uniform(-math.pi, math.pi), random.uniform(-1.0, 1.0)

    def observe(self, state: State) -> Sequence[Any]:
        angle, spin = state
        return cos(angle), sin(angle), spin

    def step(self, state: State, action: Any, random: Any) -> tuple[State, Any, Any]:
        angle, spin = state
        torque = clip(action[0], -MAX_TORQUE, MAX_TORQUE)
        lean = wrap_angle(angle)
        cost = lean * lean + 0.1 * spin * spin + 0.001 * torque * torque
        spin = clip(spin + 1.5 * self.g * SECONDS * sin(angle) + 3 * SECONDS * torque, -MAX_SPIN, MAX_SPIN)
        return (lean + SECONDS * spin, spin), -cost, False
