"""From a stored run to its page, figures and files.

A new command needs a function from a `Subject` to a `Page`, and a line in `_PAGES`. A kind of task adds sections of
its own in `TaskKind.extend_page`.
"""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from matplotlib.figure import Figure

from toddle.analysis.champion import summary_champion
from toddle.core.console import signs_of_life
from toddle.core.errors import InputError
from toddle.core.files import make_folder
from toddle.core.garbage import collecting_seldom
from toddle.core.kinds import kind_of, kind_of_hardware
from toddle.core.outputs import renew_output
from toddle.report.drawing import quick_font, style
from toddle.report.files import remove_stale, render, write_film, write_plot
from toddle.report.page import Code, Film, Note, Page, Plot, Section
from toddle.report.subject import Subject
from toddle.report.text import engine_note
from toddle.runs.options import AuditResult
from toddle.runs.store import FIGURES, ONLY_IN_MEMORY, REPORT_FILE, Record, Store
from toddle.tasks.task import Task

_FINAL_ARRAYS = ("champion", "confirmation")
_PAGES = {
    "guess": "toddle.report.guess.page:page",
    "evolve": "toddle.report.evolve.page:page",
    "train": "toddle.report.evolve.page:page",
    "study": "toddle.report.study.page:page",
}


def write_report(store: Store, task: Task | None, threshold: float | None = None) -> Path:
    """Write report.html and figures/ into the run's folder. `threshold` takes the place of the run's own."""
    if store.folder is None:
        raise InputError(ONLY_IN_MEMORY)
    folder = store.folder / FIGURES
    make_folder(folder)
    with signs_of_life("Drawing the report"), collecting_seldom(), style(), quick_font():
        page = _page(store, task, threshold, film=True)
        pictures = {part.name: write_plot(part, folder) for part in page.parts() if isinstance(part, Plot)}
    for part in page.parts():
        if isinstance(part, Film):
            write_film(part, folder)
    renew_output(store.folder / REPORT_FILE, render(page, pictures).encode(errors="replace"), "html")
    remove_stale(folder, {part.name for part in page.parts() if isinstance(part, Plot | Film)})
    return store.folder / REPORT_FILE


def figures(store: Store, task: Task | None, threshold: float | None = None) -> dict[str, Figure]:
    """Return the report's figures by name, newly drawn. Nothing is written."""
    with style():
        page = _page(store, task, threshold, film=False)
        return {part.name: part.figure for part in page.parts() if isinstance(part, Plot)}


def _page(store: Store, task: Task | None, threshold: float | None, film: bool) -> Page:
    record = store.record
    own_threshold = record.resolved.threshold
    subject = Subject(_without_outdated_results(store), task, own_threshold if threshold is None else threshold, film)
    hardware = kind_of_hardware(record.resolved.engine)
    page: Page = hardware.hardware_page(subject) if hardware else resolve_name(_PAGES[record.command])(subject)
    sections = list(page.sections)
    if note := _engine_note(record):
        sections.insert(1, Section("", [note]))
    if subject.metric and record.command != "guess":  # A guess run's verdict says it already.
        is_rate = "count" in (summary_champion(subject.store) or ())
        page = replace(page, verdict=f"{page.verdict} {subject.metric.sentence(is_rate)}")
    if not record.finished:
        if "unfinished" not in page.verdict:
            page = replace(page, verdict=f"The run is unfinished. So far: {page.verdict}")
        sections.insert(0, Section("", [Note("This page shows the run so far. toddle resume finishes it.")]))
    page = kind_of(record.task).extend_page(replace(page, sections=sections), subject)
    return replace(page, sections=[*page.sections, _provenance(page, store)])


def _engine_note(record: Record) -> str | Note | None:
    """Return what to say of the engine and its audit. A study's page has a note for each task instead."""
    if record.doubt:
        return Note(record.doubt)
    audit = record.summary.get("audit")
    choice = record.engine_choice
    return engine_note(choice.reason, AuditResult.model_validate(audit) if audit else choice.failed_audit)


def _without_outdated_results(store: Store) -> Store:
    """A run that is being extended still holds the champion of its earlier end."""
    if store.record.finished or store.folder is None:
        return store
    arrays = {name: edition for name, edition in store.record.arrays.items() if name not in _FINAL_ARRAYS}
    return Store(store.record.changed(arrays=arrays, summary={}), store.folder)


def _provenance(page: Page, store: Store) -> Section:
    libraries = ", ".join(f"{name} {version}" for name, version in store.record.libraries.items())
    if store.record.summary.get("reproducible") is False:
        promise: str | Note = Note("No seed fixes this task's episodes, so a repeat gives other numbers.")
    elif store.record.first_version == 1:
        promise = Note("The first release began this run, so a repeat with a later one may give other numbers.")
    else:
        promise = "On the same kind of processor a repeat gives the same numbers; on another, the same distributions."
    files = f"Made with {libraries}. Each figure is also in {FIGURES}/, as PNG and as PDF."
    return Section("Reproduce it", [Code(page.command) if page.command else None, promise, files])
