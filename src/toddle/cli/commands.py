"""The commands. Each function imports what its own command needs and builds it, so that none slows another's start."""

import sys
from typing import Annotated, Any

import typer

from toddle.cli.flags import Command, JsonFlag, PolicyArgument, TaskArgument, with_flags
from toddle.cli.output import aside, run_and_show, show
from toddle.core.errors import InputError
from toddle.core.validation import parse

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
TasksFlag = Annotated[
    list[str] | None, typer.Option("--task", metavar="TASK", help="A task, as for guess. Repeat it for more.")
]
PrintFlag = Annotated[bool, typer.Option("--print", help="Print the preset's file, to edit.")]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="List the cells, and estimate the time and the disk.")]
FilmFlag = Annotated[str, typer.Option("--out", metavar="FILE", help="The film to write: a .gif or .mp4 file.")]
_EXPORTS = "A .h, .py, .onnx, .csv, .tex, .json or .npz file. Without it, --to latex prints."
ExportFlag = Annotated[str | None, typer.Option("--out", metavar="FILE", help=_EXPORTS)]
TwinFlag = Annotated[
    str | None, typer.Option(metavar="TASK", help="A Gymnasium environment that the task should equal.")
]


def tasks_command() -> Command:
    from toddle.tasks.catalogue import registered_tasks

    def command(as_json: JsonFlag = False) -> None:
        tasks = registered_tasks()
        rows: list[tuple[str, ...]] = [("Task", "Engine", "Step limit", "Solved at")]
        rows += [
            tuple("-" if v is None else v if isinstance(v, str) else f"{v:g}" for v in task.values()) for task in tasks
        ]
        width = max(len(row[0]) for row in rows)
        show(
            tasks,
            (f"{name:{width}}  {engine:6}  {limit:>10}  {solved:>9}" for name, engine, limit, solved in rows),
            as_json,
        )

    return command


def guess_command() -> Command:
    from toddle.api.guess import guess
    from toddle.experiments.options import TimedGuessOptions
    from toddle.experiments.setup import new_folder

    @with_flags(TimedGuessOptions)
    def command(task: TaskArgument, as_json: JsonFlag = False, **options: Any) -> None:
        folder = options.setdefault("out", new_folder("guess", task))
        run_and_show(lambda: guess(task, **options), folder, as_json)

    return command


def evolve_command() -> Command:
    from toddle.api.evolve import evolve
    from toddle.experiments.evolve.options import EvolveOptions
    from toddle.experiments.setup import new_folder

    @with_flags(EvolveOptions)
    def command(task: TaskArgument, as_json: JsonFlag = False, **options: Any) -> None:
        folder = options.setdefault("out", new_folder("evolve", task))
        run_and_show(lambda: evolve(task, **options), folder, as_json)

    return command


def train_command() -> Command:
    from toddle.api.train import train
    from toddle.experiments.setup import new_folder
    from toddle.experiments.train.options import REFUSED, TrainOptions

    @with_flags(TrainOptions, hidden=REFUSED)
    def command(task: TaskArgument, as_json: JsonFlag = False, **options: Any) -> None:
        folder = options.setdefault("out", new_folder("train", task))
        run_and_show(lambda: train(task, **options), folder, as_json)

    return command


def study_command() -> Command:
    from toddle.api.study import plan_study, study
    from toddle.experiments.evolve.options import EvolveOptions
    from toddle.experiments.options import GuessOptions
    from toddle.experiments.setup import new_folder
    from toddle.report.study.text import forecast_lines
    from toddle.studies.design.file import GIVEN_KEYS, PRESETS, StudyFile, read_study

    sources = f"A study file, or {', '.join(PRESETS)}."

    @with_flags(GuessOptions, only={"samples"})
    @with_flags(EvolveOptions, hidden={"log"})
    @with_flags(StudyFile, only=GIVEN_KEYS)
    def command(
        source: Annotated[str, typer.Argument(metavar="FILE|PRESET", help=sources)],
        task: TasksFlag = None,
        print_file: PrintFlag = False,
        dry_run: DryRunFlag = False,
        as_json: JsonFlag = False,
        **options: Any,
    ) -> None:
        """Many runs, compared with intervals. An option given here holds for every cell, in place of the file's."""
        if task:
            options["task"] = task if len(task) > 1 else task[0]
        if print_file:
            if options:
                raise InputError("--print gives the file as it is. Leave out the other options, and edit the copy.")
            sys.stdout.write(read_study(source).text() or "")
            return
        written = read_study(source).file.options.get("out")
        folder = options.setdefault("out", written or new_folder("study", source.removesuffix(".toml")))
        if dry_run:
            forecast = aside(lambda: plan_study(source, **options))
            show(forecast, forecast_lines(forecast), as_json)
        else:
            run_and_show(lambda: study(source, **options), folder, as_json)

    return command


def resume_command() -> Command:
    from toddle.api.resume import resume
    from toddle.experiments.resume.reopen import ResumeOptions

    @with_flags(ResumeOptions, skip={"method", "callback"})
    def command(run: RunArgument, as_json: JsonFlag = False, **options: Any) -> None:
        run_and_show(lambda: resume(run, **options), run, as_json)

    return command


def eval_command() -> Command:
    from toddle.api.evaluate import evaluate
    from toddle.experiments.options import EvalOptions
    from toddle.report.text import metric_lines, score_line

    @with_flags(EvalOptions)
    def command(policy: PolicyArgument, as_json: JsonFlag = False, **options: Any) -> None:
        summary = aside(lambda: evaluate(policy, **options))
        show(summary, [f"Score: {score_line(summary)}.", *metric_lines(summary, summary)], as_json)

    return command


def replay_command() -> Command:
    from toddle.api.evaluate import ReplayOptions, replay

    @with_flags(ReplayOptions)
    def command(policy: PolicyArgument, out: FilmFlag, as_json: JsonFlag = False, **options: Any) -> None:
        result = aside(lambda: replay(policy, out, **options))
        show(result, [f"Seed {result['seed']}: {result['outcome']}.", f"Film: {out}"], as_json)

    return command


def report_command() -> Command:
    from toddle.analysis.guessing import findings_at
    from toddle.api.load import load_run
    from toddle.api.report import ReportOptions, write_report

    @with_flags(ReportOptions)
    def command(folder: RunArgument, as_json: JsonFlag = False, **options: Any) -> None:
        chosen, run = parse(ReportOptions, options), load_run(folder)
        path = aside(lambda: write_report(run, **options))
        summary = run.summary | {"report": str(path)}
        if run.store.record.command == "guess":
            own = run.store.record.resolved.threshold
            summary |= findings_at(run.store, own if chosen.threshold is None else chosen.threshold)
        show(summary, filter(None, [summary.get("verdict"), f"Report: {path}"]), as_json)

    return command


def export_command() -> Command:
    from toddle.api.export import ExportOptions, latex_source, write_export

    @with_flags(ExportOptions)
    def command(policy: PolicyArgument, out: ExportFlag = None, as_json: JsonFlag = False, **options: Any) -> None:
        if out is not None:
            path = write_export(policy, out, **options)
            show({"file": str(path)}, [f"Wrote {path}"], as_json)
        elif options == {"to": "latex"}:
            source = latex_source(policy)
            show({"latex": source}, source.splitlines(), as_json)
        else:
            raise InputError("Give --out, the file to write.")

    return command


def check_task_command() -> Command:
    from toddle.api.check_task import check_task
    from toddle.experiments.options import PlayOptions

    @with_flags(PlayOptions, only=["env_args", "wrappers", "mask", "max_steps"])
    def command(task: TaskArgument, twin: TwinFlag = None, as_json: JsonFlag = False, **options: Any) -> None:
        checks = aside(lambda: check_task(task, twin, **options))
        marks = {True: "ok", False: "FAILED", None: "skipped"}
        lines = (f"{marks[check.passed]:8}{check.name}: {check.detail}." for check in checks)
        show([check._asdict() for check in checks], lines, as_json)
        raise typer.Exit(any(check.passed is False for check in checks))

    return command


def robot_command() -> typer.Typer:
    from toddle.cli.robot import command

    return command
