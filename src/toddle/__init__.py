"""toddle: a fast, honest neuroevolution lab for small control policies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toddle.tasks.biped_ids import register_with_gymnasium

if TYPE_CHECKING:
    from toddle.api.check_task import check_task as check_task
    from toddle.api.evaluate import evaluate as evaluate
    from toddle.api.evolve import evolve as evolve
    from toddle.api.export import write_export as write_export
    from toddle.api.guess import guess as guess
    from toddle.api.replay import replay as replay
    from toddle.api.report import write_report as write_report
    from toddle.api.resume import resume as resume
    from toddle.api.robot import calibrate_robot as calibrate_robot
    from toddle.api.robot import check_robot as check_robot
    from toddle.api.robot import evolve_robot as evolve_robot
    from toddle.api.robot import run_robot as run_robot
    from toddle.api.run import Run as Run
    from toddle.api.run import load_run as load_run
    from toddle.api.study import Study as Study
    from toddle.api.study import plan_study as plan_study
    from toddle.api.study import study as study
    from toddle.core.errors import InputError as InputError
    from toddle.core.errors import RunError as RunError
    from toddle.policy.policy import Policy as Policy
    from toddle.search.base import Searcher as Searcher
    from toddle.tasks.native import NativeTask as NativeTask

# Each name loads on first use, so that `toddle --help` and a Raspberry Pi start quickly.
_HOMES = {
    "InputError": "core.errors",
    "NativeTask": "tasks.native",
    "Policy": "policy.policy",
    "Run": "api.run",
    "RunError": "core.errors",
    "Searcher": "search.base",
    "check_task": "api.check_task",
    "evaluate": "api.evaluate",
    "evolve": "api.evolve",
    "guess": "api.guess",
    "load_run": "api.run",
    "resume": "api.resume",
    "replay": "api.replay",
    "calibrate_robot": "api.robot",
    "check_robot": "api.robot",
    "evolve_robot": "api.robot",
    "run_robot": "api.robot",
    "write_export": "api.export",
    "Study": "api.study",
    "plan_study": "api.study",
    "study": "api.study",
    "write_report": "api.report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toddle' has no attribute {name!r}")
    return getattr(import_module(f"toddle.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)


register_with_gymnasium()
