"""`toddle.guess`."""

import shlex
from functools import partial
from typing import Any

from toddle.analysis.records import GuessSummary
from toddle.analysis.wording import counted
from toddle.api.job import Job
from toddle.api.run import Run
from toddle.core.console import Show, duration, progress_bar, say, silenced
from toddle.core.validation import parse
from toddle.experiments import guess as experiment
from toddle.experiments.fallback import play_run
from toddle.experiments.limits import engine_to_repeat
from toddle.experiments.options import DEFAULT_SAMPLES, DEFAULT_SECONDS, GuessOptions, TimedGuessOptions
from toddle.experiments.payoff import worth_of_run
from toddle.experiments.setup import Setup, prepared
from toddle.experiments.timing import GuessClock, episodes_that_fit
from toddle.runs.store import Store

_FORECAST_AFTER_SECONDS = 2.0


def guess(task: Any, **options: Any) -> Run[GuessSummary]:
    """Play many random networks on a task, to learn how hard it is.

    `task` is a Gymnasium id, "module:Id", "file.py:name", or a class or function that makes an environment or a
    native task. The options are those of `toddle guess`, as keywords. Nothing is written unless `out` names a folder.
    """
    given = parse(TimedGuessOptions, {"task": task, **options})
    if given.samples is None and given.seconds is None:
        chosen = given.changed(samples=DEFAULT_SAMPLES, seconds=DEFAULT_SECONDS)
    else:
        chosen = given.changed(samples=given.samples or experiment.samples_with_room(given))
    experiment.check_size(chosen)
    with silenced(chosen.quiet), prepared(chosen, worth_of_run) as setup:
        if chosen.seconds and "episodes" not in given.model_fields_set:
            setup = _with_episodes_that_fit(setup, chosen.seconds)
        record = setup.record()
        if chosen.seconds:  # While this is null the clock may lower it, also after a resume.
            record = record.changed(options=record.options | {"final_episodes": given.final_episodes})
        return guessing(setup).run_new(record, chosen, [setup.reference])


def _with_episodes_that_fit(setup: Setup[TimedGuessOptions], seconds: float) -> Setup[TimedGuessOptions]:
    if (episodes := episodes_that_fit(setup, seconds)) < setup.options.episodes:
        say(f"Episodes are slow here, so each network plays {episodes:,}. --episodes changes that.")
    return setup.with_options(episodes=episodes)


def guessing(setup: Setup[TimedGuessOptions]) -> Job:
    return Job(lambda store: play_run(setup, store, partial(_finish, store, setup.options.seconds)), setup.task)


def _finish(store: Store, seconds: float | None, setup: Setup[GuessOptions]) -> None:
    """Bring a guess run to its end, with messages and a progress bar."""
    clock = GuessClock(setup, seconds, may_lower=store.record.resolved.final_episodes is None) if seconds else None
    with progress_bar("Guessing", 1) as show:
        watcher = _Watcher(setup.options.samples, clock, show)
        summary = setup.engine.follow(experiment.guess(setup, store, watcher, clock=clock))
    if summary["shortened"]:
        _say_how_to_repeat(store, summary)
    elif seconds and setup.options.samples >= experiment.samples_with_room(setup.options):
        say("It ended before its time, to keep the stored returns small. --samples allows more.")


class _Watcher:
    """Shows the search's progress, and says early if the default number of networks will not fit."""

    def __init__(self, samples: int, clock: GuessClock | None, show: Show) -> None:
        self._samples, self._clock, self._show = samples, clock, show
        self._owes_forecast = clock is not None and (samples, clock.seconds) == (DEFAULT_SAMPLES, DEFAULT_SECONDS)

    def __call__(self, done: int, checking: bool = False) -> None:
        clock, note = self._clock, counted(done, "network") + ", now playing fresh episodes" * checking
        share = max(done / self._samples, clock.spent / clock.seconds if clock else 0)
        self._show(1 if checking else min(1, share), note)
        if not (clock and self._owes_forecast and clock.spent > _FORECAST_AFTER_SECONDS) or checking:
            return
        if done + clock.networks_left() < self._samples:
            self._owes_forecast = False
            say(
                f"{self._samples:,} networks would take about {duration(clock.spent * self._samples / done)}, so this "
                f"run plays what fits in {duration(clock.seconds)}. --samples or --seconds changes that."
            )


def _say_how_to_repeat(store: Store, summary: GuessSummary) -> None:
    names = dict.fromkeys(["samples", *summary["shortened"], "seed"])
    if store.record.resolved.episodes != TimedGuessOptions.model_fields["episodes"].default:
        names["episodes"] = None
    flags = " ".join(f"--{name.replace('_', '-')} {store.record.options[name]}" for name in names)
    again = "To repeat it exactly" if summary["reproducible"] else "For another of its size"
    say(f"The time limit shortened this run. {again}, leave out --seconds and give: {flags}{engine_to_repeat(summary)}")
    if store.folder:
        samples = max(DEFAULT_SAMPLES, 2 * summary["samples"])
        say(f"To extend it: toddle resume {shlex.quote(str(store.folder))} --samples {samples}")
