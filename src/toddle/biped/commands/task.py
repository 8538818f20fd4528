"""The floor as a task, which needs no simulator."""

from pathlib import Path
from typing import Any, NoReturn

from toddle.biped import rules
from toddle.biped.commands.options import TASKS, FloorOptions, WalkOptions
from toddle.biped.robot import VERSION, Robot
from toddle.biped.transfer import shared_reach
from toddle.core.errors import InputError
from toddle.core.spaces import describe, describe_actions
from toddle.core.task_spec import TaskSpec
from toddle.tasks.task import Independence, Task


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
