"""The maths that native tasks are written in. Each function takes plain numbers or lanes.

A lane value stands for one float32 in each of many episodes. Arithmetic on it computes nothing: it writes one LLVM
instruction. So running a task's methods once, on lanes, turns them into code for a CPU's vector units or for a GPU.
"""

from toddle.lanes.basic import clip, floor, maximum, minimum, rint, sign, sqrt, where
from toddle.lanes.elementary import arctan2, cos, exp, log, sin, tanh, wrap_angle

__all__ = [
    "arctan2",
    "clip",
    "cos",
    "exp",
    "floor",
    "log",
    "maximum",
    "minimum",
    "rint",
    "sign",
    "sin",
    "sqrt",
    "tanh",
    "where",
    "wrap_angle",
]
