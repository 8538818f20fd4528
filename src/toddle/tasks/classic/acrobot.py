"""Swinging up two links with a motor between them (Sutton 1996), with Gymnasium's constants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from toddle.lanes import clip, cos, sin, where, wrap_angle
from toddle.tasks.native import NativeTask, State

GRAVITY, SECONDS = 9.8, 0.2
MAX_SHOULDER_SPIN, MAX_ELBOW_SPIN = 4 * math.pi, 9 * math.pi


def _rates(state: State, torque: Any) -> State:
    """The equations of motion, for links of unit mass, length and inertia with their weight at the middle."""
    shoulder, elbow, shoulder_spin, elbow_spin = state
    bend, reach = sin(elbow), cos(elbow)
    inertia, coupling, elbow_inertia = 3.5 + reach, 1.25 + 0.5 * reach, 1.25
    sag = 0.5 * GRAVITY * (sin(shoulder) * reach + cos(shoulder) * bend)
    on_shoulder = bend * elbow_spin * (0.5 * elbow_spin + shoulder_spin) - 1.5 * GRAVITY * sin(shoulder) - sag
    on_elbow = torque - 0.5 * bend * shoulder_spin * shoulder_spin - sag
    inverse = 1 / (inertia * elbow_inertia - coupling * coupling)
    return (
        shoulder_spin,
        elbow_spin,
        (elbow_inertia * on_shoulder - coupling * on_elbow) * inverse,
        (inertia * on_elbow - coupling * on_shoulder) * inverse,
    )


def _moved(state: State, rates: State, seconds: float) -> State:
    return [value + seconds * rate for value, rate in zip(state, rates, strict=True)]


@dataclass
class Acrobot(NativeTask):
    fast_math = True
    observation_space = Box(-np.inf, np.inf, (6,))
    action_space = Discrete(3)

    def reset(self, random: Any) -> State:
        return random.uniform(-0.1, 0.1, size=4)

    def observe(self, state: State) -> Sequence[Any]:
        shoulder, elbow, shoulder_spin, elbow_spin = state
        return cos(shoulder), sin(shoulder), cos(elbow), sin(elbow), shoulder_spin, elbow_spin

    def step(self, state: State, action: Any, random: Any) -> tuple[State, Any, Any]:
        # One step of the classic Runge-Kutta method.
        probe = total = state
        for share, ahead in ((1 / 6, 1 / 2), (1 / 3, 1 / 2), (1 / 3, 1), (1 / 6, 0)):
            rates = _rates(probe, action - 1)
            total, probe = _moved(total, rates, share * SECONDS), _moved(state, rates, ahead * SECONDS)
        shoulder, elbow = wrap_angle(total[0]), wrap_angle(total[1])
        spins = clip(total[2], -MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN), clip(total[3], -MAX_ELBOW_SPIN, MAX_ELBOW_SPIN)
        high_enough = cos(shoulder) + cos(shoulder + elbow) < -1.0
        return (shoulder, elbow, *spins), where(high_enough, 0.0, -1.0), high_enough
