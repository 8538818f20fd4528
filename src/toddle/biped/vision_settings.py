"""The `[camera]` and `[ball]` tables of `robot.toml`. Only tasks and commands that use the camera read them."""

from typing import Annotated

from pydantic import Field, Strict

from toddle.core.validation import Model

TABLES = frozenset({"camera", "ball"})
_Number = Annotated[float, Strict()]


class CameraMount(Model):
    """A Raspberry Pi Camera Module 2, on the middle line of the box's front."""

    fitted: bool = Field(
        default=False, strict=True, description="if true, `robot check` counts a missing one as a fault"
    )
    height_mm: _Number = Field(default=90.0, ge=0, le=600, description="from the bottom of the box up to the lens")
    tilt_degrees: _Number = Field(default=26.0, ge=0, le=45, description="how far below level it looks")
    view_degrees: _Number = Field(default=62.2, ge=30, le=110, description="the width of its 4:3 picture")
    upside_down: bool = Field(default=False, strict=True, description="true if its ribbon cable leaves at the top")


class Ball(Model):
    diameter_mm: _Number = Field(default=70.0, ge=20, le=120, description="of the ball that it chases")
    hue_degrees: _Number = Field(default=0.0, ge=0, le=360, description="0 is red, 120 green and 240 blue")
    hue_tolerance_degrees: _Number = Field(default=15.0, ge=1, le=90, description="either way")
    least_saturation: _Number = Field(default=0.65, ge=0.1, le=0.95, description="paler pixels are not the ball")
