"""A run's data as CSV."""

import csv
import io
from collections.abc import Iterator
from typing import IO

import numpy as np
from pydantic_core import to_json

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError, suggest
from toddle.core.kinds import kind_of
from toddle.export.blueprint import inert
from toddle.runs.store import Store

_MAIN_TABLES = {"guess": "returns", "evolve": "generations", "train": "generations"}
_NUMBERS_AT_ONCE = 2**18


def table_name(store: Store, asked: str | None) -> str:
    name = asked or kind_of(store.record.task).main_table(store) or _MAIN_TABLES[store.record.command]
    if store.record.tables.get(name):
        return name
    if asked and store.record.tables:
        raise InputError(f'This run has no table "{asked}". {suggest(asked, store.record.tables)}')
    raise InputError(f"This run was stopped before it stored any data. {store.remedy}")


def write_csv(store: Store, name: str, file: IO[bytes]) -> None:
    """Write one of the run's tables. Only the header is text. A number that is not finite is an empty cell."""
    for number, columns in enumerate(_networks(store) if name == "returns" else store.chunks(name)):
        columns = {key: values for key, values in columns.items() if values.dtype.kind in "biuf"}
        if not number:
            header = io.StringIO()
            csv.writer(header, lineterminator="\n").writerow(
                h for column in columns.items() for h in _headings(*column)
            )
            file.write(header.getvalue().encode())
        rows = len(next(iter(columns.values())))
        stride = max(1, _NUMBERS_AT_ONCE * rows // sum(values.size for values in columns.values()))
        for start in range(0, rows, stride):
            cells = np.hstack([_cells(values[start : start + stride]) for values in columns.values()])
            # Rows of numbers in JSON are CSV but for the brackets, and pydantic writes them far faster than `csv`.
            text = to_json(cells.tolist(), inf_nan_mode="null")
            file.write(text[2:-2].replace(b"],[", b"\n").replace(b"null", b"") + b"\n")


def _networks(store: Store) -> Iterator[Arrays]:
    """Yield a guess run's chunks, with each network's number and mean."""
    start = 0
    for chunk in store.chunks("returns"):
        returns = chunk["returns"]
        samples, start = np.arange(start, start + len(returns)), start + len(returns)
        yield {"sample": samples, "mean": returns.mean(axis=1, dtype=float), "steps": chunk["steps"], "return": returns}


def _headings(name: str, values: np.ndarray) -> list[str]:
    """Return a column's headings with no sign in front, since a spreadsheet would read that as a formula."""
    name = inert(name).lstrip("+- ")
    return [name] if values.ndim == 1 else [f"{name}_{index}" for index in range(values[0].size)]


def _cells(values: np.ndarray) -> np.ndarray:
    """Return Python's own numbers, shape (rows, columns). A float32 keeps nine digits, which tell it from the next."""
    if values.dtype == np.float32:
        with np.errstate(all="ignore"):
            exact = values.astype(float)
            scale = 10 ** (8 - np.floor(np.log10(np.abs(exact))))
            values = np.where(np.isfinite(scale) & (scale > 0), np.rint(exact * scale) / scale, exact)
    return values.astype(object).reshape(len(values), -1)
