"""Taking hold of the robot, real or rehearsed, and describing its floor as a task that needs no simulator."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from toddle.biped import rules
from toddle.biped.commands.options import TASKS, AdaptOptions, FloorOptions, RobotOptions, WalkOptions
from toddle.biped.pi.body import FloorBody
from toddle.biped.pi.camera import pi_camera
from toddle.biped.pi.hardware import pi_parts
from toddle.biped.pi.operator import Ask, ask_at_keyboard
from toddle.biped.pi.signals import stopping_on_signals
from toddle.biped.pi.trials import Locate
from toddle.biped.robot import VERSION, Robot
from toddle.biped.rules.eye import Frame
from toddle.biped.simulation.variation import CameraStage
from toddle.biped.stored import shared_reach
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.randomness import draw_seed
from toddle.core.spaces import describe, describe_actions
from toddle.core.task_spec import TaskSpec
from toddle.experiments.setup import new_folder
from toddle.tasks.task import Independence, Task

ROBOT_FILE = Path("robot.toml")


class Rig(NamedTuple):
    body: FloorBody
    ask: Ask
    camera: Callable[[], AbstractContextManager[Callable[[], Frame]]]
    """Starts the camera for a block, and gives a function that takes its latest frame."""
    locate: Locate | None = None
    ball_mm: Callable[[], float] | None = None
    """Only a rehearsal knows where its robot truly is, and how far from the ball."""


def robot_file(options: RobotOptions) -> Path | None:
    return options.robot or (ROBOT_FILE if ROBOT_FILE.exists() else None)


def decided[Options: RobotOptions](options: Options) -> Options:
    """Return the options with the robot's file and the seed that a run will store."""
    seed = draw_seed() if options.seed is None else options.seed
    return options.changed(robot=robot_file(options), seed=seed)


def always_saved[Search: (AdaptOptions, FloorOptions)](options: Search) -> Search:
    """Return the options with a new folder, if they name none and the robot is real."""
    return options if options.out or options.rehearse else options.changed(out=new_folder("robot", "floor"))


def robot_to_walk(options: RobotOptions) -> Robot:
    """Load the robot. A real one walks only within limits that its file states."""
    if options.rehearse:
        robot = Robot.load(path := robot_file(options))
    elif path := robot_file(options):
        robot = Robot.load_for_driving(path)
    else:
        raise InputError(
            f"There is no {ROBOT_FILE} here, so the servos' limits are not known. Run toddle robot calibrate, "
            "or give --robot FILE. To try this without a robot, add --rehearse."
        )
    if path and not robot.scales_measured:
        say(f"{path} lacks the servos' scales, so strides may be short. toddle robot calibrate measures them.")
    return robot


@contextmanager
def rigged(robot: Robot, options: RobotOptions, calibrated: bool = False, body_version: int = VERSION) -> Iterator[Rig]:
    """Hold the robot for a block. A `calibrated` rehearsal knows its servos' true scales, as after `calibrate`."""
    with stopping_on_signals(), ExitStack() as devices:
        if options.rehearse:
            rig = _rehearsal(robot, draw_seed() if options.seed is None else options.seed, calibrated, body_version)
        else:
            body = FloorBody(robot, devices.enter_context(pi_parts(robot)))
            rig = Rig(body, ask_at_keyboard, partial(pi_camera, robot.camera))
        with rig.body.powered():
            yield rig


def _rehearsal(robot: Robot, seed: int, calibrated: bool, body_version: int) -> Rig:
    from toddle.biped.commands.rehearsal import SimulatedParts, with_real_servos
    from toddle.biped.simulation.simulated import SimulatedBody
    from toddle.biped.tasks.walk import TIMESTEP

    say(f"This is a rehearsal, on simulated robot {seed}. It runs faster than a real one.")
    actual = with_real_servos(robot, seed) if body_version > 1 else robot
    body = SimulatedBody(actual, TIMESTEP, varied=True, version=body_version, stage=CameraStage(has_ball=True))
    parts = SimulatedParts(body, seed)
    return Rig(
        FloorBody(actual if calibrated else robot, parts), parts.answer, parts.camera, parts.locate, parts.ball_mm
    )


def floor_task(
    robot: Robot,
    file: Path | None,
    options: WalkOptions | FloorOptions,
    earlier: TaskSpec | None,
    body_version: int = VERSION,
) -> Task:
    """`earlier` is the task of the policy that plays or starts the search. Its reach and its mirror carry over."""
    details = rules.details(robot, body_version) | {"reach": shared_reach(robot, earlier).tolist()}
    if earlier and "mirror" in earlier.details:
        details["mirror"] = earlier.details["mirror"]
    details["description"] = "Body: a rehearsal in simulation." if options.rehearse else "Body: a real robot."
    env_args: dict[str, Any] = {"robot": str(file)} if file else {}
    spec = TaskSpec(name=TASKS[options.fitness], env_args=env_args, max_steps=options.max_steps, details=details)
    observations, actions = rules.spaces()
    return Task(
        spec,
        describe(observations),
        describe_actions(actions),
        _no_environment,
        independence=Independence.NONE,
    )


def _no_environment(**_: Any) -> NoReturn:
    raise InputError("The floor is not a Gymnasium environment.")
