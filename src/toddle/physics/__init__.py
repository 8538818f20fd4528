"""MuJoCo's step for one compiled model, recorded in the graph of `toddle.lanes`, with one robot in each lane.

Each file is one stage of MuJoCo's pipeline, under MuJoCo's name for it. The model's numbers are constants while a step
is recorded, so products with zero vanish: a planar robot becomes planar code. Importing this package needs MuJoCo.
"""

from toddle.physics.interface import FIELDS, INPUT_FIELDS, LATE_FIELDS, RESIDUALS, Physics
from toddle.physics.model import CONSTANT_SOURCES, VARIABLE_FIELDS
from toddle.physics.support import RENEWED, fields_in_use, obstacle

__all__ = [
    "CONSTANT_SOURCES",
    "FIELDS",
    "INPUT_FIELDS",
    "LATE_FIELDS",
    "RENEWED",
    "RESIDUALS",
    "VARIABLE_FIELDS",
    "Physics",
    "fields_in_use",
    "obstacle",
]
