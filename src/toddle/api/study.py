"""`toddle.study`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any, cast

from toddle.analysis.wording import counted, one_line
from toddle.api.job import Job
from toddle.api.study_run import Study
from toddle.core.console import progress_bar, say, signs_of_life, silenced
from toddle.core.secrets import remember_secrets, secrets_in, study_without_secrets
from toddle.core.validation import parse
from toddle.runs.store import Record, Store
from toddle.studies.design.file import GIVEN_KEYS, StudyFile, read_study
from toddle.studies.design.stored import Design
from toddle.studies.playing import run as experiment
from toddle.studies.playing.fallback import play_study
from toddle.studies.playing.fitting import fitted
from toddle.studies.playing.forecast import forecast
from toddle.studies.playing.prepare import Prepared, prepare
from toddle.studies.results.records import Forecast

StudySource = str | PathLike[str] | Mapping[str, Any]


def study(source: StudySource, **options: Any) -> Study:
    """Repeat and compare many runs.

    `source` is a study file, a preset's name, or a dict like a file. `seeds`, and any option of the study's command,
    take the place of the file's. `task` may be a list. Nothing is written unless `out` names a folder.
    """
    with _prepared(source, options) as prepared:
        if not prepared.design.sizing:
            experiment.check_size(prepared)
        record = Record(command="study", options=prepared.design.model_dump(mode="json"))
        with silenced(prepared.shared.quiet), experiment.cluster_for(prepared):
            return cast(Study, studying(prepared).run_new(record, prepared.shared, prepared.references))


def plan_study(source: StudySource, **options: Any) -> Forecast:
    """Check a study, try its cells briefly, and return what `toddle study --dry-run --json` prints."""
    began = time.perf_counter()
    with _prepared(source, options) as prepared, signs_of_life("Trying the cells"):
        return forecast(fitted(prepared, None), time.perf_counter() - began)


@contextmanager
def _prepared(given: StudySource, options: dict[str, Any]) -> Iterator[Prepared]:
    remember_secrets([given, options])
    source = read_study(given)
    keys = {name: options.pop(name) for name in GIVEN_KEYS if name in options}
    source = source._replace(file=parse(StudyFile, dict(source.file) | keys))
    with silenced(options.get("quiet") is True), prepare(source, options) as prepared:
        given_keys = source.file.model_dump(mode="json", include=set(keys) - {"seeds", "speeds"}, exclude_none=True)
        secrets = secrets_in([own[0].env_args for own in prepared.options])
        design = study_without_secrets(prepared.design.model_dump() | {"given_keys": given_keys}, secrets)
        yield replace(prepared, design=parse(Design, design))


def studying(prepared: Prepared) -> Job:
    def play(store: Store) -> None:
        with signs_of_life("Sizing the study"):
            sized = fitted(prepared, store)
        play_study(sized, store, lambda study: _play(study, store))

    return Job(play)


def _play(prepared: Prepared, store: Store) -> None:
    """Bring a study to its end, with messages and a progress bar."""
    design = prepared.design
    tuning = f", after {counted(design.tuning_runs, 'tuning run')}" if design.tuning_runs else ""
    say(f"{counted(len(design.cells), 'cell')} of {counted(design.seeds, 'repeat')}{tuning}, seed {design.seed}")
    for stored, task, group in zip(design.tasks, prepared.tasks, design.groups, strict=True):
        choices = [design.cells[cell].engine_choice for cell in group]
        for reason in dict.fromkeys(each.reason for each in choices if each.reason and not each.failed_audit):
            say(f"{stored.label}: {one_line(reason)}")
        for note in filter(None, (*task.notes, task.independence_note)):
            say(f"{stored.label}: {note}")
    with progress_bar("Studying", len(design.cells) * design.seeds + design.tuning_runs) as show:
        experiment.run(prepared, store, show)
