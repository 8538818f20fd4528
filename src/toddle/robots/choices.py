"""The choices that make a task of a robot's file. Each is an `--env-arg`, and None leaves it to toddle."""

from typing import Annotated, Literal

from pydantic import Field

from toddle.core.validation import Model

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Choices(Model):
    """docs/any-robot.md says what each means."""

    goal: Literal["walk", "stand"] = "walk"
    base: str | None = None
    free_base: bool | None = None
    floor: bool | None = None
    pose: str | None = None
    angles: dict[str, float] = {}
    self_collisions: bool | None = None
    timestep: Annotated[float, Field(ge=1e-5, le=0.1)] | None = None
    exact_solver: bool = True
    control_hz: Annotated[float, Field(ge=1)] = 50.0
    servos: bool = True
    reach_degrees: Positive = 30.0
    rhythm_hz: Annotated[float, Field(ge=0)] | None = None
    top_speed: Positive | None = None
    smoothness: Annotated[float, Field(ge=0)] = 1.0
    posture: Annotated[float, Field(ge=0)] = 1.0
    fall_degrees: Annotated[float, Field(gt=0, le=180)] = 45.0
    fall_height: Share = 0.5
    vary_friction: Share = 0.3
    vary_masses: Share = 0.1
    vary_motors: Share = 0.15
    push: Annotated[float, Field(ge=0)] = 0.2
