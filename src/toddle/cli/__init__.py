"""The command line. A command loads only when it runs, so that `toddle --help` is instant."""

import atexit
import faulthandler
import gc
import os
import signal
import sys
import threading
from typing import Annotated, Any

import typer

from toddle.core.errors import ToddleError
from toddle.core.garbage import collecting_seldom

COMMANDS = {
    "tasks": "List tasks, with engine, step limit and solved threshold.",
    "guess": "Random weight guessing: how hard is this task?",
    "evolve": "Search for a good policy.",
    "train": "Train a policy with PPO.",
    "study": "Many runs, compared with intervals.",
    "resume": "Finish a stopped run, or extend it to a new total.",
    "eval": "Score a policy on fresh episodes.",
    "replay": "Film an episode, as GIF or MP4.",
    "report": "Draw a run's report again from its stored data.",
    "export": "Write a policy as C, Python or ONNX, or a run's data as CSV.",
    "robot": "Check, calibrate, run and evolve a real robot, or rehearse it.",
    "check-task": "Say whether an environment compiles, or test a native task.",
}
"""`toddle.cli.commands.NAME_command` builds each, as a function or a `typer.Typer` of subcommands."""


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"toddle {version('toddle')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A fast, honest neuroevolution lab for small control policies."""


def build_app(chosen: str | None) -> typer.Typer:
    """Only the `chosen` command is real. The others are there to be listed and suggested."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})(_root)
    for name, summary in COMMANDS.items():
        command: Any = _built(name) if name == chosen else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary)
        else:
            app.command(name, short_help=summary, help=command.__doc__ or summary)(command)
    return app


def _built(name: str) -> Any:
    from toddle.cli import commands

    return getattr(commands, f"{name.replace('-', '_')}_command")()


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _claim_streams() -> None:
    """Keep stdout for results. What compiled libraries and child processes write there goes to stderr."""
    results = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # A name that the terminal's encoding lacks is escaped, as on stderr.
    sys.stdout = open(results, "w", 1, sys.stdout.encoding, "backslashreplace")  # noqa: SIM115
    faulthandler.enable(all_threads=False)  # A crash in a task's compiled code then gives the user's file and line.


def _repeat_lost_interrupt(lost: Any) -> None:
    """Python drops an exception that is raised inside a finaliser, and Ctrl-C may arrive there."""
    if issubclass(lost.exc_type, KeyboardInterrupt):
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)


def main(arguments: list[str] | None = None) -> None:
    """Without `arguments`, this is the program itself, and takes the command line."""
    if arguments is None:
        arguments = sys.argv[1:]
        _claim_streams()
        sys.unraisablehook = _repeat_lost_interrupt
        atexit.register(gc.freeze)  # Otherwise Python searches every object for cycles once more as it leaves.
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        with collecting_seldom():
            chosen = next((word for word in arguments if not word.startswith("-")), None)
            build_app(chosen)(arguments, prog_name="toddle")
    except ToddleError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
