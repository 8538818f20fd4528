"""The options of the `toddle robot` commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from toddle.biped.ids import CHASE_MOVES, MOVES
from toddle.biped.pi.trials import Fitness
from toddle.core.validation import Budget, Count, Model
from toddle.core.wrapper_call import Wrappers
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import Assignments, Episodes, Force, Hidden, Quiet, Report, Seed, option
from toddle.runs.options import StoredOptions
from toddle.search.methods import METHODS, check_method

TASKS: dict[Fitness, str] = {"progress": "toddle/BipedWalk-v0", "paper": "toddle/Biped-v0"}
"""The simulated task that rewards what each fitness measures. A policy from the floor is replayed in it."""
PAPER_TOURNAMENTS = 150
_METHODS = [name for name in METHODS if name != "map-elites"]
Moves = Annotated[Count, Field(ge=1, le=10_000)]
_FITNESS = "progress: millimetres gained toward the wall that it first faces. paper: Shepherd's, by the sonar alone."


class RobotOptions(Model):
    robot: Path | None = option(None, "The robot's file. Default: robot.toml in this folder.")
    rehearse: bool = option(False, "Use a simulated robot, and a simulated person to look after it.")
    seed: Seed | None = option(None, "Chooses the rehearsal's robot. Default: drawn.")
    quiet: Quiet = False


class CalibrateOptions(RobotOptions):
    out: Path | None = option(None, "The file to write. Default: the robot's own, or in a rehearsal rehearsal.toml.")
    camera_only: bool = option(False, "Measure only the camera's tilt and the ball's colour.")
    force: Force = False


class WalkOptions(RobotOptions):
    max_steps: Moves | None = option(None, f"Moves to make, 0.3 s each. Default: {MOVES}, or {CHASE_MOVES} in a chase.")
    fitness: Fitness = option("progress", _FITNESS)


class AdaptOptions(RobotOptions):
    trials: Annotated[Count, Field(ge=1, le=1000)] = option(15, "The most trials to search with.")
    least_gain: Annotated[float, Field(ge=0)] = option(
        2.0, "Stop early when another trial is expected to gain fewer millimetres than this. With 0 it never does."
    )
    final_episodes: Episodes = option(3, "Fresh trials that score the champion.")
    map: str | None = None
    """Where the map came from. The run holds a copy."""
    out: Path | None = option(None, "The run folder, which is never overwritten. Default: a new one under runs/.")
    report: Report = True


class FloorOptions(EvolveOptions, RobotOptions):
    """The default search is the paper's: its GA, on its best network, with one trial a genome."""

    task: Literal["toddle/Biped-v0", "toddle/BipedWalk-v0"] = "toddle/BipedWalk-v0"
    fitness: Fitness = option("progress", _FITNESS)
    engine: Literal["floor"] = "floor"
    env_args: Annotated[Assignments, Field(max_length=0)] = {}
    wrappers: Annotated[Wrappers, Field(max_length=0)] = []
    metric: None = None
    mask: Literal[False] = False
    workers: Literal[1] | None = None
    ray: None = None
    max_steps: Moves = option(MOVES, "Moves in a trial, 0.3 s each.")
    seed: Seed | None = option(None, "Seeds the search, and a rehearsal's robot. Default: drawn, printed and stored.")
    hidden: Hidden = option((5, 5), "Hidden layer sizes, such as 4,4, or none.")
    method: Annotated[Any, AfterValidator(check_method)] = option("microbial", f"One of {', '.join(_METHODS)}.")
    episodes: Episodes = option(1, "Trials for each network.")
    final_episodes: Episodes | None = option(None, "Fresh trials that score the champion. Default: 5.")
    start_from: Any = option(None, "A run, a policy.json or walker to start from. It decides the network.", "--from")
    budget: Budget | None = option(
        None,
        f"Stop within this many trials. Default, with no other limit: the paper's {PAPER_TOURNAMENTS} tournaments.",
    )


FIXED_ON_THE_FLOOR = frozenset(
    {"task", "engine", "env_args", "wrappers", "metric", "mask", "workers", "ray", "stochastic"}
)


class StoredFloorOptions(StoredOptions):
    """What a reader needs of a stored search on the floor."""

    rehearse: bool
    fitness: Fitness = "paper"
    """The first release had only the paper's fitness, and so did not name it."""
    map: str | None = None
