"""`toddle robot check`, `calibrate`, `run`, `adapt` and `evolve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from toddle.api.robot import adapt_robot, evolve_robot, run_robot
from toddle.biped.commands.calibrate import calibrate_robot
from toddle.biped.commands.check import check_robot
from toddle.biped.commands.options import (
    FIXED_ON_THE_FLOOR,
    AdaptOptions,
    CalibrateOptions,
    FloorOptions,
    RobotOptions,
    WalkOptions,
)
from toddle.biped.commands.run import walk_lines
from toddle.cli.flags import JsonFlag, with_flags
from toddle.cli.output import run_and_show, show
from toddle.core.errors import RunError
from toddle.experiments.setup import new_folder

command = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
PolicyOrShipped = Annotated[
    str, typer.Argument(metavar="RUN|POLICY", help="A run folder, a policy file, or walker, chaser or ranger.")
]
MapArgument = Annotated[
    str | None, typer.Argument(metavar="[MAP]", help="A map-elites run, or a map file. Default: the shipped map.")
]
_MARKS = {True: "ok", False: "FAULT", None: "unsure"}


@command.command("check")
@with_flags(RobotOptions, skip={"quiet"})
def _check(as_json: JsonFlag = False, **options: Any) -> None:
    """Test each part, and say which wire to look at."""
    findings = check_robot(**options)
    show(findings, (f"{_MARKS[each['works']]:7}{each['part']:15}{each['detail']}" for each in findings), as_json)
    if faulty := [each["part"] for each in findings if each["works"] is False]:
        raise RunError(f"Not working: {', '.join(faulty)}.")


@command.command("calibrate")
@with_flags(CalibrateOptions, skip={"quiet"})
def _calibrate(as_json: JsonFlag = False, **options: Any) -> None:
    """Find homes, scales, limits and the ball's colour, and write robot.toml."""
    path = calibrate_robot(**options)
    show({"file": str(path)}, [f"Wrote {path}"], as_json)


@command.command("run")
@with_flags(WalkOptions)
def _run(policy: PolicyOrShipped, as_json: JsonFlag = False, **options: Any) -> None:
    """Walk, chase a ball or judge distance, as the policy does."""
    walked = run_robot(policy, **options)
    show(walked, walk_lines(walked), as_json)


@command.command("adapt")
@with_flags(AdaptOptions)
def _adapt(map: MapArgument = None, as_json: JsonFlag = False, **options: Any) -> None:
    """Find the gait that suits this robot in a few trials, from a map evolved in simulation."""
    folder = _folder(options)
    run_and_show(lambda: adapt_robot(map, **options), folder, as_json)


@command.command("evolve")
@with_flags(FloorOptions, skip=FIXED_ON_THE_FLOOR)
def _evolve(as_json: JsonFlag = False, **options: Any) -> None:
    """Search for a gait on the floor. With --fitness paper, it is the paper's experiment."""
    folder = _folder(options)
    run_and_show(lambda: evolve_robot(**options), folder, as_json)


def _folder(options: dict[str, Any]) -> str | Path:
    """Return the run's folder, and put a new one into the options if they name none."""
    return options.setdefault("out", new_folder("robot", "rehearsal" if options.get("rehearse") else "floor"))
