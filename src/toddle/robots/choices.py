"""What a user may choose about a robot's task, and how a stored run gets back the choices that it had."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from toddle.core.errors import InputError, suggest
from toddle.core.validation import Model
from toddle.robots.reading.macros import XacroArgs

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class RobotChoices(Model):
    """Each choice is an `--env-arg`, and None leaves it to toddle. docs/any-robot.md says what each means."""

    goal: Literal["walk", "stand"] = "walk"
    xacro_args: XacroArgs = {}
    check_body: bool = True
    base: str | None = None
    free_base: bool | None = None
    floor: bool | None = None
    pose: str | None = None
    angles: dict[str, float] | None = None
    turn_degrees: tuple[float, float, float] | None = None
    on_ground: bool = True
    self_collisions: bool | None = None
    simple_contacts: bool | None = None
    timestep: Annotated[float, Field(ge=1e-6, le=0.1)] | None = None
    exact_solver: bool = True
    control_hz: Annotated[float, Field(ge=1)] = 50.0
    passive: list[str] | None = None
    effort: Positive | dict[str, Positive] = {}
    velocity: Positive | dict[str, Positive] = {}
    trust_limits: bool = False
    joint_force_limits: Literal["motor", "joint"] = "motor"
    rotor_ms: NotNegative = 10.0
    servos: bool = True
    direct: list[str] | None = None
    kp: Positive | dict[str, Positive] = {}
    kd: NotNegative | dict[str, NotNegative] = {}
    reach_degrees: Positive = 30.0
    centred: bool = True
    rhythm_hz: NotNegative | None = None
    top_speed: Positive | None = None
    smoothness: NotNegative = 1.0
    posture: NotNegative = 1.0
    fall_degrees: Annotated[float, Field(gt=0, le=180)] = 45.0
    fall_height: Share = 0.5
    height_above: Literal["floor", "feet"] | None = None
    vary_friction: Share = 0.3
    vary_masses: Share = 0.1
    vary_motors: Share = 0.15
    push: NotNegative = 0.2


BEFORE_IT_WAS_A_CHOICE: dict[str, Any] = {
    "check_body": False,
    "angles": {},
    "turn_degrees": (0, 0, 0),
    "on_ground": False,
    "simple_contacts": False,
    "passive": [],
    "trust_limits": True,
    "joint_force_limits": "joint",
    "rotor_ms": 0,
    "centred": False,
    "height_above": "floor",
}
"""The value that a stored run gets for a choice that it lacks. Add a line for a new choice that changes the task."""

POSE_CHOICES = ("angles", "turn_degrees", "centred")
"""These decide what an action means, so a new run takes them from the policy that it starts from."""

_FROM_THE_FILE = ("xacro_args", "base", "free_base", "floor", "pose")
"""These follow from the file with no arithmetic, so a policy that is tried on an edited file does not bring them."""


def restored(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that make a robot's task again, given the choices that it stored."""
    return {
        name: value for name, value in (BEFORE_IT_WAS_A_CHOICE | dict(stored)).items() if name not in _FROM_THE_FILE
    }


def by_name(choice: str, value: float | Mapping[str, float], names: Collection[str]) -> dict[str, float]:
    """Return a choice that is one number for all of `names`, or a number for some of them, as the latter."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    check_names(choice, value, names)
    return dict(value)


def check_names(choice: str, given: Collection[str] | None, names: Collection[str]) -> None:
    for name in given or ():
        if name not in names:
            raise InputError(f'{choice}: "{name}" is not among the joints that it can apply to. {suggest(name, names)}')
