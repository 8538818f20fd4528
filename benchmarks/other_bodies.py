"""Bodies that the shipped map of gaits never met. Seed 0 gives the test bodies, and the method is tuned on others."""

import numpy as np

from toddle.biped.robot import SERVOS, Robot

KINDS = ("slippery floor", "other legs", "other feet", "shifted load", "weak servo", "stuck servo")
_CALIBRATED = {"home": 90, "low": 30, "high": 150, "degrees_per_us": 0.09}


def other_bodies(count: int = 30, seed: int = 0) -> list[tuple[str, Robot]]:
    """The kinds take turns. Each robot also has one fixed draw of the usual variation, as a real robot would."""
    random = np.random.default_rng(seed)
    kinds = [KINDS[number % len(KINDS)] for number in range(count)]
    return [(kind, _robot(kind, random)) for kind in kinds]


def _robot(kind: str, random: np.random.Generator) -> Robot:
    def between(low: float, high: float) -> float:
        return round(random.uniform(low, high), 2)

    def one_servo(share: float) -> list[float]:
        return random.permutation([share, 1.0, 1.0, 1.0]).tolist()

    simulation, frame, room = {"body_seed": int(random.integers(10**9))}, {}, {}
    if kind == "slippery floor":
        room = {"friction": between(0.15, 0.3)}
    elif kind == "other legs":
        frame = {"leg_mm": between(35, 90), "hip_spacing_mm": between(75, 115), "ankle_height_mm": between(18, 35)}
    elif kind == "other feet":
        frame = {"foot_length_mm": between(70, 130), "foot_width_mm": between(42, 85), "foot_offset_mm": between(5, 20)}
    elif kind == "shifted load":
        shift = between(10, 20) * np.exp(2j * np.pi * random.random())
        frame, simulation["load_mm"] = {"box_mass_g": between(650, 850)}, [round(shift.real, 1), round(shift.imag, 1)]
    elif kind == "weak servo":
        simulation["torque"] = one_servo(between(0.15, 0.4))
    else:
        simulation["travel"] = one_servo(0.0)
    tables = {"simulation": simulation, "frame": frame, "room": room}
    return Robot.model_validate(dict.fromkeys(SERVOS, _CALIBRATED) | tables)
