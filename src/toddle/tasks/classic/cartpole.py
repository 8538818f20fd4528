"""Balancing a pole on a cart (Barto, Sutton and Anderson 1983), with Gymnasium's constants."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from toddle.lanes import cos, sin, where
from toddle.tasks.native import NativeTask, State

GRAVITY, FORCE, SECONDS = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
LEVERAGE = POLE_MASS * HALF_LENGTH / TOTAL_MASS
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)


@dataclass
class CartPole(NativeTask):
    sutton_barto_reward: bool = False

    fast_math = True
    observation_space = Box(-np.inf, np.inf, (4,))
    action_space = Discrete(2)

    def reset(self, random: Any) -> State:
        return random.uniform(-0.05, 0.05, size=4)

    def step(self, state: State, action: Any, random: Any) -> tuple[State, Any, Any]:
        position, speed, angle, spin = state
        sine, cosine = sin(angle), cos(angle)
        push = where(action == 1, FORCE / TOTAL_MASS, -FORCE / TOTAL_MASS) + LEVERAGE * spin * spin * sine
        turn = (GRAVITY * sine - cosine * push) / (HALF_LENGTH * 4 / 3 - LEVERAGE * cosine * cosine)
        thrust = push - LEVERAGE * cosine * turn
        position, angle = position + SECONDS * speed, angle + SECONDS * spin
        fallen = (abs(position) > MAX_POSITION) | (abs(angle) > MAX_ANGLE)
        reward = where(fallen, -1.0, 0.0) if self.sutton_barto_reward else 1.0
        return (position, speed + SECONDS * thrust, angle, spin + SECONDS * turn), reward, fallen
