"""Cart-pole swing-up: the pole starts hanging down, and its length differs from one episode to the next."""

import numpy as np
from gymnasium.spaces import Box

from toddle import NativeTask
from toddle.lanes import cos, sin, wrap_angle

GRAVITY, CART_MASS, POLE_MASS, FORCE, TRACK, SECONDS = 9.8, 1.0, 0.1, 10.0, 2.4, 0.02


class SwingUp(NativeTask):
    observation_space = Box(-np.inf, np.inf, (5,))
    action_space = Box(-1.0, 1.0, (1,))
    fast_math = True  # its angle is wrapped, and nothing in it needs the last bit
    max_steps = 500
    threshold = 400

    def reset(self, random):
        half_length = random.uniform(0.4, 0.6)
        return 0.0, 0.0, np.pi + random.normal(0, 0.1), 0.0, half_length

    def observe(self, state):
        position, speed, angle, spin, _ = state
        return position, speed, cos(angle), sin(angle), spin

    def step(self, state, action, random):
        position, speed, angle, spin, half_length = state
        share = POLE_MASS / (CART_MASS + POLE_MASS)
        push = FORCE * action[0] / (CART_MASS + POLE_MASS) + share * half_length * spin**2 * sin(angle)
        turn = (GRAVITY * sin(angle) - cos(angle) * push) / (half_length * (4 / 3 - share * cos(angle) ** 2))
        speed += SECONDS * (push - share * half_length * turn * cos(angle))
        spin += SECONDS * turn
        position += SECONDS * speed
        height = (1 + cos(angle)) / 2
        return (position, speed, wrap_angle(angle + SECONDS * spin), spin, half_length), height, abs(position) > TRACK
