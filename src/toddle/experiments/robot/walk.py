"""`toddle robot run`: one trial of a policy."""

from typing import Any

from toddle.biped.pi.trials import Trial, Trials
from toddle.biped.robot import Robot
from toddle.biped.transfer import Origin, shared_reach
from toddle.core.console import say
from toddle.core.files import plain
from toddle.experiments.robot.options import WalkOptions
from toddle.experiments.robot.rig import rigged, robot_file
from toddle.experiments.robot.task import floor_task
from toddle.policy.policy import Policy


def walk(policy: Policy, options: WalkOptions) -> dict[str, Any]:
    file = robot_file(options, moves_far=True)
    robot, moves = Robot.load(file), options.max_steps
    floor_task(robot, file, moves, policy.task, options.rehearse).check_fits(policy)
    reach, origin = shared_reach(robot, policy.task), Origin.of(policy.task)
    if origin and (reach != origin.reach).any():
        say("This robot's limits forbid moves that the policy is used to, so it may walk badly.")
    with rigged(robot, options) as rig:
        truth: dict[str, float] = {}

        def note_truth(trial: Trial) -> None:
            if rig.simulation:
                truth.update({name: values[0] for name, values in rig.simulation.truth().items()})

        trial = Trials(rig.body, reach, moves, scored=False).play(policy, note_truth)
    made = len(trial.observations)
    ended_by = "fall" if trial.metrics["fallen"] else "wall" if made < moves else "moves"
    return plain({"fitness": trial.fitness, "moves": made, "ended_by": ended_by, "metrics": trial.metrics | truth})
