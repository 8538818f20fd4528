"""A planar quadrotor of unknown mass has to fly to the origin and hover there, in gusts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from toddle import NativeTask
from toddle.lanes import cos, sin, sqrt, wrap_angle

GRAVITY, ARM, INERTIA, SECONDS = 9.81, 0.15, 0.01, 0.02


class Flight(NamedTuple):
    x: float
    y: float
    tilt: float
    x_speed: float
    y_speed: float
    spin: float
    mass: float


@dataclass
class Quadrotor(NativeTask):
    gusts: float = 0.5  # newtons; change it with --env-arg gusts=2

    observation_space = Box(-np.inf, np.inf, (6,))
    action_space = Box(0.0, 5.0, (2,))  # each rotor's thrust, in newtons
    max_steps = 300
    threshold = 250

    def reset(self, random):
        x, y, tilt = random.uniform(-1, 1, size=3)
        return Flight(x, y, tilt / 2, 0.0, 0.0, 0.0, mass=random.uniform(0.4, 0.6))

    def observe(self, state):
        return state[:6]

    def step(self, state, action, random):
        left, right = action
        wind = random.normal(0, self.gusts)
        x_speed = state.x_speed + SECONDS * (wind - (left + right) * sin(state.tilt)) / state.mass
        y_speed = state.y_speed + SECONDS * ((left + right) * cos(state.tilt) / state.mass - GRAVITY)
        spin = state.spin + SECONDS * ARM * (right - left) / INERTIA
        x, y, tilt = state.x + SECONDS * x_speed, state.y + SECONDS * y_speed, wrap_angle(state.tilt + SECONDS * spin)
        miss = sqrt(x**2 + y**2)
        return Flight(x, y, tilt, x_speed, y_speed, spin, state.mass), 1 / (1 + miss), miss > 3

    def metrics(self, state):
        return {"miss_m": sqrt(state.x**2 + state.y**2)}
