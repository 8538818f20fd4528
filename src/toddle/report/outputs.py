"""Removing the files that were made from a run's data, when that data is withdrawn."""

from pathlib import Path

from toddle.core.outputs import remove_output
from toddle.runs.store import REPORT_FILE


def remove_outputs(folder: Path, study: bool) -> None:
    """Remove the report, its figures, and a study's tables and policies. The user's own files stay."""
    from toddle.report import figure_files, study_files  # They load Matplotlib.
    from toddle.report.champion import FIGURES

    remove_output(folder / REPORT_FILE)
    if study:
        study_files.remove_files(folder)
    if (folder / FIGURES).is_dir():
        figure_files.remove_stale(folder / FIGURES, set())
