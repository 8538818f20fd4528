"""`toddle robot run`: one trial of a policy."""

from typing import TypedDict

from toddle.biped.commands.options import WalkOptions
from toddle.biped.commands.rig import rigged, robot_file, robot_to_walk
from toddle.biped.commands.task import floor_task
from toddle.biped.ids import MOVES
from toddle.biped.pi.trials import Trials
from toddle.biped.pi.watching import Ending
from toddle.biped.roles import CHASING, RANGING, role_of
from toddle.biped.transfer import Origin, shared_reach
from toddle.core.console import say
from toddle.core.files import plain
from toddle.policy.policy import Policy


class WalkSummary(TypedDict):
    fitness: float | None
    """None if the trial could not be measured, and for a policy that uses the camera."""
    moves: int
    ended_by: Ending
    metrics: dict[str, float]


def walk(policy: Policy, options: WalkOptions) -> WalkSummary:
    robot, file, moves = robot_to_walk(options), robot_file(options), options.max_steps or MOVES
    if not (sees := role_of(policy) in (CHASING, RANGING)):
        floor_task(robot, file, options, policy.task).check_fits(policy)
    reach, origin = shared_reach(robot, policy.task), Origin.of(policy.task)
    if origin and (reach != origin.reach).any():
        say("This robot's limits forbid moves that the policy is used to, so it may walk badly.")
    with rigged(robot, options, calibrated=file is None) as rig:
        if sees:
            from toddle.biped.commands.watch import watch  # A walk is spared the vision step's libraries.

            made, ending, metrics = watch(policy, rig, reach, options.max_steps)
            return plain(WalkSummary(fitness=None, moves=made, ended_by=ending, metrics=metrics))
        trial = Trials(rig.body, reach, moves, False, options.fitness, rig.locate).play(policy)
    made = len(trial.observations)
    ended_by: Ending = "fall" if trial.metrics["fallen"] else "wall" if made < moves else "moves"
    return plain(WalkSummary(fitness=trial.fitness, moves=made, ended_by=ended_by, metrics=trial.metrics))
