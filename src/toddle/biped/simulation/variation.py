"""How one simulated robot, and the scene before its camera, differ from the next. The episode's seed decides both."""

from typing import NamedTuple

import numpy as np

from toddle.biped.robot import VERSION, Simulation
from toddle.core.arrays import Floats, Keys
from toddle.core.randomness import mix, unit_interval

# Counters under an episode's seed.
_READINGS, _BUILDS, _SCENE, FRAMES, LOOKS = 2**32, 2**33, 2**34, 2**35, 2**36


class BodyVariation(NamedTuple):
    """The numbers in which robots differ. Each has shape (robots, n), with n from RANGES."""

    friction: Floats
    masses: Floats
    balance_mm: Floats
    supply: Floats
    strength: Floats
    backlash_degrees: Floats
    home_error_degrees: Floats
    delay_seconds: Floats
    noise: Floats
    offset: Floats
    servo_scale: Floats


# How many numbers each robot draws, evenly between the two ends. The nominal robot is in the middle.
RANGES = {
    "friction": (1, 2 / 3, 4 / 3),  # times the room's
    "masses": (5, 0.85, 1.15),  # times the box's, and each leg's and foot's
    "balance_mm": (3, -5, 5),  # moves the box's centre of mass
    "supply": (1, 0.9, 1.1),  # times the voltage, so all servos' torque and speed
    "strength": (4, 0.9, 1.1),  # times each servo's torque
    "backlash_degrees": (4, 0, 2),
    "home_error_degrees": (4, -1.5, 1.5),
    "delay_seconds": (1, 0.005, 0.035),  # from a reading to the servos' answer; pulses come every 20 ms
    "noise": (1, 0.5, 1.5),  # times the sensors'
    "offset": (3, -0.4, 0.4),  # m/s² that calibration has left on the accelerometer
    "servo_scale": (4, 0.95, 1.05),  # times each servo's turn, for what calibration has left of its scale
}
_NOMINAL_MASS_SPREAD = 1e-4
"""Even the nominal robot's masses vary by this share, which is a tenth of a gram.

Many gaits are chaotic. On exactly one body a search would keep those that the simulator's rounding happens to favour.
"""


def draw_variation(
    seeds: Keys, varied: bool, body_version: int = VERSION, simulation: Simulation | None = None
) -> BodyVariation:
    body_seed = simulation and simulation.body_seed
    builds = seeds if body_seed is None else np.full(len(seeds), body_seed, np.uint64)
    alike, drawn = not varied or body_seed is not None, {}
    for number, (name, (count, low, high)) in enumerate(RANGES.items()):
        uniform = shares(builds, _BUILDS + number, count) if varied else np.full((len(seeds), count), 0.5)
        drawn[name] = low + (high - low) * uniform
        if name == "masses" and alike and body_version > 1:
            jitter = 1 + _NOMINAL_MASS_SPREAD * (2 * shares(seeds, _BUILDS + number, count) - 1)
            drawn[name] = jitter * drawn[name] if varied else jitter
    if body_version == 1:
        drawn["servo_scale"] = np.ones(drawn["servo_scale"].shape)
    if simulation:
        drawn["strength"] = drawn["strength"] * simulation.torque
        drawn["servo_scale"] = drawn["servo_scale"] * simulation.travel
        drawn["balance_mm"] = np.add(drawn["balance_mm"], (*simulation.load_mm, 0))
    return BodyVariation(**drawn)


def sensor_noise(seeds: Keys, reading: int) -> Floats:
    """Return standard normal numbers for one reading of the accelerometer and the sonar, shape (robots, 4)."""
    uniform = shares(seeds, _READINGS + reading, 8)
    return np.sqrt(-2 * np.log(uniform[:, :4])) * np.cos(2 * np.pi * uniform[:, 4:])


BALL_DISTANCE_M = (0.4, 0.8)
BALL_BEARING_DEGREES = (-60.0, 60.0)
FRAME_AGE_SECONDS = (0.02, 0.08)
"""How old the latest frame is. One comes every 33 ms, and reading it out takes about as long."""
TILT_ERROR_DEGREES = (-0.5, 0.5)
"""What calibration has left of the camera's tilt."""


class CameraScene(NamedTuple):
    """What is drawn for a task with a camera. Each field has a row for every robot."""

    start_m: Floats
    """How far forward of the room's origin the robot begins."""
    frame_age_seconds: Floats
    tilt_error_degrees: Floats
    ball_m: Floats | None
    """The ball's place, forward and to the left of the origin, shape (robots, 2)."""


class CameraStage(NamedTuple):
    """What a task's scenes have in common."""

    has_ball: bool
    start_m: tuple[float, float] = (0.0, 0.0)

    def draw(self, seeds: Keys) -> CameraScene:
        ranges = (self.start_m, FRAME_AGE_SECONDS, TILT_ERROR_DEGREES, BALL_DISTANCE_M, BALL_BEARING_DEGREES)
        low, high = np.array(ranges).T
        start, age, tilt, distance, bearing = (low + (high - low) * shares(seeds, _SCENE, len(ranges))).T
        ball = np.stack([distance * np.cos(np.radians(bearing)), distance * np.sin(np.radians(bearing))], axis=1)
        return CameraScene(start, age, tilt, ball if self.has_ball else None)


def shares(seeds: Keys, counter: int, count: int) -> Floats:
    """Return numbers between 0 and 1, shape (robots, count). The seeds and the counter may be lane values."""
    keys = mix(seeds, np.zeros(1, np.uint64) + counter)
    return unit_interval(mix(keys[:, None], np.arange(count, dtype=np.uint64)))
