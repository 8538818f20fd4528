"""The maths that compiled tasks are written in. Each function takes plain numbers or lane values.

A lane value stands for one number in each of many episodes. Arithmetic on it computes nothing: it records a typed
graph. So running a task's methods once, on lane values, gives a `Program`, which NumPy can interpret and `lanes.llvm`
turns into code for a CPU's vector units or for a GPU.
"""

from toddle.lanes import arrays as arrays  # importing it lets NumPy's functions take lane values
from toddle.lanes import cache as cache  # it notes toddle's source as it is when imported
from toddle.lanes.control import lookup
from toddle.lanes.functions import (
    arctan2,
    clip,
    cos,
    exp,
    floor,
    log,
    maximum,
    minimum,
    rint,
    sign,
    sin,
    sqrt,
    tanh,
    where,
    wrap_angle,
)

__all__ = [
    "arctan2",
    "clip",
    "cos",
    "exp",
    "floor",
    "log",
    "lookup",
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
