"""`toddle.guess`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toddle.analysis.records import GuessSummary
from toddle.analysis.wording import counted
from toddle.api.job import Job
from toddle.api.run import Run
from toddle.core.console import Show, duration, progress_bar, say, silenced
from toddle.core.validation import parse
from toddle.engines.base import AuditFailure
from toddle.experiments import guess as experiment
from toddle.experiments.fallback import on_real_engine, restart
from toddle.experiments.guess_clock import Clock, episodes_that_fit
from toddle.experiments.options import DEFAULT_SAMPLES, DEFAULT_SECONDS, TimedGuessOptions
from toddle.experiments.setup import Setup, prepared
from toddle.runs.store import Store

_FORECAST_AFTER_SECONDS = 2.0


def guess(task: Any, **options: Any) -> Run[GuessSummary]:
    """Play many random networks on a task, to learn how hard it is.

    `task` is a Gymnasium id, "module:Id", "file.py:name", or a class or function that makes an environment or a
    native task. The options are those of `toddle guess`, as keywords. Nothing is written unless `out` names a folder.
    """
    given = parse(TimedGuessOptions, {"task": task, **options})
    chosen: Any = given
    if given.samples is None and given.seconds is None:
        chosen = given.model_copy(update={"samples": DEFAULT_SAMPLES, "seconds": DEFAULT_SECONDS})
    elif given.samples is None:
        chosen = given.model_copy(update={"samples": experiment.samples_with_room(given)})
    experiment.check_size(chosen)
    with silenced(chosen.quiet), prepared(chosen) as setup:
        if chosen.seconds and "episodes" not in given.model_fields_set:
            setup = _with_episodes_that_fit(setup, chosen.seconds)
        record = setup.record("guess")
        if chosen.seconds:  # While this is null the clock may lower it, also after a resume.
            record = record.model_copy(update={"options": record.options | {"final_episodes": given.final_episodes}})
        return guessing(setup).run_new(record, chosen, [setup.reference])


def _with_episodes_that_fit(setup: Setup[Any], seconds: float) -> Setup[Any]:
    if (episodes := episodes_that_fit(setup, seconds)) < setup.options.episodes:
        say(f"Episodes are slow here, so each network plays {episodes:,}. --episodes changes that.")
    return setup.with_options({"episodes": episodes})


def guessing(setup: Setup[Any]) -> Job:
    """`setup` has `TimedGuessOptions`."""

    def play(store: Store) -> None:
        seconds, may_lower = setup.options.seconds, store.record.options["final_episodes"] is None
        clock = Clock(setup, seconds, may_lower) if seconds else None
        with progress_bar("Guessing", 1) as show:
            summary = setup.engine.follow(experiment.guess(setup, store, _Watcher(setup, clock, show), clock=clock))
        if summary["shortened"]:
            _say_how_to_repeat(store, summary["shortened"])
        elif seconds and setup.options.samples >= experiment.samples_with_room(setup.options):
            say("It ended before its time, to keep the stored returns small. --samples allows more.")

    @contextmanager
    def fall_back(store: Store, failure: AuditFailure) -> Iterator[Job]:
        with on_real_engine(setup, failure) as real:
            restart(store, real, budget={})
            yield guessing(real)

    return Job(play, setup.task, fall_back if setup.choice.may_fall_back else None)


class _Watcher:
    """Shows the search's progress, and says early if the default number of networks will not fit."""

    def __init__(self, setup: Setup[Any], clock: Clock | None, show: Show) -> None:
        self._samples, self._clock, self._show = setup.options.samples, clock, show
        self._owes_forecast = (self._samples, setup.options.seconds) == (DEFAULT_SAMPLES, DEFAULT_SECONDS)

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


def _say_how_to_repeat(store: Store, shortened: list[str]) -> None:
    options = store.record.options
    names = dict.fromkeys(["samples", *shortened, "seed"])
    if options["episodes"] != TimedGuessOptions.model_fields["episodes"].default:
        names["episodes"] = None
    flags = " ".join(f"--{name.replace('_', '-')} {options[name]}" for name in names)
    again = "To repeat it exactly" if store.record.summary["reproducible"] else "For another of its size"
    say(f"The time limit shortened this run. {again}, leave out --seconds and give: {flags}")
    if store.folder:
        samples = max(DEFAULT_SAMPLES, 2 * int(store.record.summary["samples"]))  # type: ignore[arg-type]
        say(f"To extend it: toddle resume {shlex.quote(str(store.folder))} --samples {samples}")
