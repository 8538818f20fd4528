"""The optional `[simulation]` table of `robot.toml`: damage to simulate, or one body to keep to."""

from typing import Annotated

from pydantic import Field

from toddle.core import limits
from toddle.core.validation import Model

_Torque = Annotated[float, Field(ge=0.05, le=1, strict=True)]
_Travel = Annotated[float, Field(ge=0, le=1, strict=True)]
_Shift = Annotated[float, Field(ge=-100, le=100, strict=True)]


class Simulation(Model):
    """Only the simulation reads these. A policy is not told of them."""

    torque: tuple[_Torque, _Torque, _Torque, _Torque] = Field(
        default=(1.0, 1.0, 1.0, 1.0), description="the share of its torque that each servo has left"
    )
    travel: tuple[_Travel, _Travel, _Travel, _Travel] = Field(
        default=(1.0, 1.0, 1.0, 1.0), description="the share of each turn that it makes; 0 is stuck at home"
    )
    load_mm: tuple[_Shift, _Shift] = Field(
        default=(0.0, 0.0), description="moves the box's centre of mass forward and to the left"
    )
    body_seed: int | None = Field(
        default=None, ge=0, le=limits.MAX_SEED, strict=True, description="every episode has the body of this seed"
    )
