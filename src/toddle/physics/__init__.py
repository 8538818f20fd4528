"""MuJoCo's step for one compiled model, recorded in the graph of `toddle.lanes`, with one robot in each lane.

Each file is one stage of MuJoCo's pipeline, under MuJoCo's name for it. The model's numbers are constants while a step
is recorded, so products with zero vanish: a planar robot becomes planar code. Importing this package needs MuJoCo.
"""

from toddle.physics.interface import FIELDS, INPUT_FIELDS, RESIDUALS, Physics
from toddle.physics.model import INERTIAL_FIELDS, VARIABLE_FIELDS, WEIGHT_FIELDS
from toddle.physics.support import obstacle

__all__ = [
    "FIELDS",
    "INERTIAL_FIELDS",
    "INPUT_FIELDS",
    "RESIDUALS",
    "VARIABLE_FIELDS",
    "WEIGHT_FIELDS",
    "Physics",
    "obstacle",
]
