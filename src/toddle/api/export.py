"""`toddle.write_export`."""

from collections.abc import Callable
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from pydantic import Field

from toddle.analysis import results_table
from toddle.api.load import as_archive, as_policy, load_run
from toddle.api.run import Run
from toddle.biped.export import driver_from_file
from toddle.core.console import signs_of_life
from toddle.core.errors import InputError
from toddle.core.kinds import or_shipped
from toddle.core.outputs import check_replaceable, write_output, write_table
from toddle.core.validation import Count, Model, parse
from toddle.experiments.archive import ARCHIVE
from toddle.experiments.options import Force, option
from toddle.export import source, table
from toddle.export.blueprint import Blueprint
from toddle.export.latex import latex_table
from toddle.policy.policy import POLICY_FILE, Policy
from toddle.runs.store import RUN_FILE, Record, Store

Source = Policy | Run | str | PathLike[str]
Writer = Callable[[IO[bytes]], object]

_SUFFIXES = {
    ".h": "c",
    ".py": "python",
    ".onnx": "onnx",
    ".csv": "csv",
    ".tex": "latex",
    ".json": "policy",
    ".npz": "map",
}
_CODE = ("c", "python", "onnx")
_APPLIES_TO = {"name": ("c",), "robot": _CODE, "table": ("csv",), "elite": (*_CODE, "policy")}


class ExportOptions(Model):
    to: Literal["c", "python", "onnx", "csv", "latex", "policy", "map"] | None = option(
        None, "The form. Default: by the suffix of --out."
    )
    elite: Annotated[Count, Field(ge=0)] | None = option(None, "Of a map-elites run: this elite, and not the champion.")
    name: str = option("toddle", "C: the prefix of every name in the header.")
    robot: Path | None = option(None, "A biped's policy: your robot.toml, whose limits the exported code keeps to.")
    table: str | None = option(None, "CSV: which of the run's tables. Default: its main one.")
    force: Force = False


def write_export(policy: Source, out: str | PathLike[str], **options: object) -> Path:
    """Write a policy as a C header, a Python module or an ONNX model, or a run's data as CSV, and return the path.

    An elite can also be written as a policy file, a whole archive as a map file, and results as a LaTeX table.

    The options are those of `toddle export`, as keywords. No task code is run.
    """
    chosen, path = parse(ExportOptions, options), Path(out)
    form = _form(path, chosen)
    check_replaceable(path, chosen.force)
    with signs_of_life("Writing"):
        if form == "csv":
            write_table(path, _csv_writer(policy, chosen))
        elif form == "latex":
            write_output(path, latex_source(policy).encode(), form)
        elif form == "map":
            as_archive(policy).write_map(file := BytesIO())
            write_output(path, file.getvalue(), form)
        else:
            one = as_policy(policy) if chosen.elite is None else as_archive(policy).policy(chosen.elite)
            if form == "policy":
                one.save(path, force=True)
            else:
                write_output(path, _policy_code(one, form, chosen), form)
    return path


def _form(out: Path, chosen: ExportOptions) -> str:
    suffix = out.suffix.lower()
    if (form := chosen.to or _SUFFIXES.get(suffix)) is None:
        raise InputError(f"Give --to, or an --out that ends in one of {', '.join(_SUFFIXES)}.")
    if _SUFFIXES.get(suffix, form) != form or suffix == ".toml":
        wanted = next(ending for ending, its_form in _SUFFIXES.items() if its_form == form)
        raise InputError(f"--to {form} does not make a {suffix} file. Give an --out that ends in {wanted}.")
    for name, forms in _APPLIES_TO.items():
        if getattr(chosen, name) != ExportOptions.model_fields[name].default and form not in forms:
            raise InputError(f"--{name} has no meaning with --to {form}. Leave it out.")
    folder = out.resolve().parent
    if out.resolve().name in (RUN_FILE, POLICY_FILE) and (folder / RUN_FILE).exists():
        raise InputError(f"{out} is part of a run. Choose another name.")
    return form


def _policy_code(policy: Policy, form: str, chosen: ExportOptions) -> bytes:
    blueprint = Blueprint.of(policy, driver_from_file(policy, chosen.robot) if chosen.robot else None)
    if form == "onnx":
        from toddle.export.onnx_model import onnx_model

        return onnx_model(blueprint)
    return (source.c_header(blueprint, chosen.name) if form == "c" else source.python_module(blueprint)).encode()


def _csv_writer(run: Source, chosen: ExportOptions) -> Writer:
    if chosen.table == ARCHIVE:
        rows = Store.create(Record(command="evolve", options={}), None)
        rows.append(ARCHIVE, **as_archive(run).table())
        return lambda file: table.write_csv(rows, ARCHIVE, file)
    opened = _opened(run, "a CSV file")
    if (store := opened.store).record.command == "study":
        from toddle.studies.results.tables import as_csv

        data = as_csv(opened.table(chosen.table or "cells"))
        return lambda file: file.write(data)
    name = table.table_name(store, chosen.table)
    return lambda file: table.write_csv(store, name, file)


def latex_source(run: Source) -> str:
    """Return the results of a run or a study, as a LaTeX table."""
    opened = _opened(run, "a table")
    record = opened.store.record
    if record.command == "study":
        results = opened.results_table()
    else:
        of_run = results_table.of_guess if record.command == "guess" else results_table.of_evolve
        results = of_run(record.task, opened.summary) if record.finished else None
    if not (results and results.columns):
        raise InputError(f"This run was stopped before it had results. {opened.store.remedy}")
    return latex_table(results)


def _opened(run: Source, purpose: str) -> Any:
    if isinstance(run, Policy) or (not isinstance(run, Run) and _is_policy_file(Path(or_shipped(run)))):
        raise InputError(f"A policy holds no data for {purpose}. Give the run's folder.")
    return run if isinstance(run, Run) else load_run(run)


def _is_policy_file(path: Path) -> bool:
    return path.is_file() and path.name != RUN_FILE
