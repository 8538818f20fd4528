"""`toddle.robot_env`, which loads MuJoCo only when it is called."""

from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from toddle.core.validation import parse
from toddle.robots import KEY
from toddle.tasks.loading.maker import STORED_DETAILS


def robot_env(xml: str | PathLike[str], render_mode: str | None = None, **choices: Any) -> gymnasium.Env:
    """Return the task that `toddle evolve robot.xml` plays for an MJCF or URDF file. `choices` are its `--env-arg`s."""
    from toddle.robots.env import RobotEnv
    from toddle.robots.loading import load_robot
    from toddle.robots.robot import LoadedRobot
    from toddle.robots.walking import RobotDetails

    # A run reads the file once, and passes on what it read in `toddle_arguments`.
    if not isinstance(robot := choices.get("loaded"), LoadedRobot):
        stored = (
            parse(RobotDetails, details, "The task's details") if (details := STORED_DETAILS.get().get(KEY)) else None
        )
        robot = load_robot(Path(xml).expanduser(), choices, stored)
    return TimeLimit(RobotEnv(robot, render_mode), robot.steps)
