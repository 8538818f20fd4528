"""How one simulated robot differs from the next. Each is a pure function of its episode's seed."""

from typing import NamedTuple

import numpy as np

from toddle.biped.robot import VERSION
from toddle.biped.simulation_settings import Simulation
from toddle.core.arrays import Floats, Keys
from toddle.core.randomness import mix, unit_interval

# Counters under an episode's seed.
_READINGS, _BUILDS = 2**32, 2**33


class Variation(NamedTuple):
    """Each has shape (robots, n), with n from RANGES."""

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
) -> Variation:
    body_seed = simulation and simulation.body_seed
    builds = seeds if body_seed is None else np.full(len(seeds), body_seed, np.uint64)
    alike, drawn = not varied or body_seed is not None, {}
    for number, (name, (count, low, high)) in enumerate(RANGES.items()):
        shares = _shares(builds, _BUILDS + number, count) if varied else np.full((len(seeds), count), 0.5)
        drawn[name] = low + (high - low) * shares
        if name == "masses" and alike and body_version > 1:
            jitter = 1 + _NOMINAL_MASS_SPREAD * (2 * _shares(seeds, _BUILDS + number, count) - 1)
            drawn[name] = jitter * drawn[name] if varied else jitter
    if body_version == 1:
        drawn["servo_scale"] = np.ones(drawn["servo_scale"].shape)
    if simulation:
        drawn["strength"] = drawn["strength"] * simulation.torque
        drawn["servo_scale"] = drawn["servo_scale"] * simulation.travel
        drawn["balance_mm"] = np.add(drawn["balance_mm"], (*simulation.load_mm, 0))
    return Variation(**drawn)


def sensor_noise(seeds: Keys, reading: int) -> Floats:
    """Standard normal numbers for one reading of the accelerometer and the sonar, shape (robots, 4)."""
    shares = _shares(seeds, _READINGS + reading, 8)
    return np.sqrt(-2 * np.log(shares[:, :4])) * np.cos(2 * np.pi * shares[:, 4:])


def _shares(seeds: Keys, counter: int, count: int) -> Floats:
    """Numbers between 0 and 1, shape (robots, count). The seeds and the counter may be lane values."""
    keys = mix(seeds, np.zeros(1, np.uint64) + counter)
    return unit_interval(mix(keys[:, None], np.arange(count, dtype=np.uint64)))
