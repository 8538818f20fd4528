"""Reading a CSV file as spreadsheets and people write it. What could be read in two ways is refused."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from copy import copy
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from toddle.core.errors import InputError
from toddle.core.limits import MAX_FILE_BYTES

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_NUMBER = r"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)? ?%?"
_PLAIN_NUMBERS = "Write numbers without marks between thousands, and with more or fewer than three decimals."
_GROUP_MARKS = {".": ",", ",": "."}
"""The mark between thousands that goes with each decimal mark."""

Record = tuple[int, list[str]]
"""The number of the line on which a record begins, and its fields."""


class Line(NamedTuple):
    number: int
    values: dict[str, str]
    """The keys are the columns' names, in lower case."""


class Sheet:
    """A CSV file's rows. Its header is the first line that names all the `required` columns."""

    def __init__(self, path: Path, required: Sequence[str]) -> None:
        self.path = path
        lines = StringIO(_read_text(path), newline=None).readlines()
        try:
            place, self._delimiter, header = self._header(lines, required)
            self.columns = [name.casefold() for name in header]
            self._required = [self.columns.index(name) for name in required]
            for number, title in enumerate(lines[:place], 1):
                if self._is_row(_fields(title, self._delimiter)):
                    raise self.error(number, "this row is above the header. Move the header to the top.")
            records = list(self._records(lines, place + 1))
        except csv.Error as error:
            raise InputError(f"{path} cannot be read as CSV: {error}.") from None
        self.lines = [self._line(number, fields) for number, fields in self._without_comments(records)]
        if not self.lines:
            raise InputError(f"{path} has no rows below its header.")

    def error(self, line_number: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line_number}: {problem}")

    def texts(self, column: str) -> list[str]:
        if self.columns.count(column) > 1:
            raise InputError(f'{self.path} has more than one column named "{column}". Keep one.')
        for line in self.lines:
            if not line.values.get(column):
                raise self.error(line.number, f"the {column} is empty. Fill it in, or delete the line.")
        return [line.values[column] for line in self.lines]

    def numbers(self, column: str) -> list[float]:
        """Return the column's values, read with the decimal mark that suits them all."""
        texts = self.texts(column)
        by_point, by_comma = ([_number(text, mark) for text in texts] for mark in ".,")
        for line, text, *readings in zip(self.lines, texts, by_point, by_comma, strict=True):
            if all(map(math.isnan, readings)):
                raise self.error(line.number, f'the {column}, "{text:.40}", is not a finite number, such as -12.5.')
        fitting = [values for values in (by_point, by_comma) if not any(map(math.isnan, values))]
        if not fitting:
            comma, point = (list(map(math.isnan, values)).index(True) for values in (by_point, by_comma))
            problem = f'"{texts[comma]}" has a decimal comma, but "{texts[point]}" on line {self.lines[point].number}'
            raise self.error(self.lines[comma].number, f"{problem} has a decimal point. Use one of the two.")
        # Where commas part the columns and no number holds one, a point is a decimal point.
        if self._delimiter != "," or any("," in text for text in texts):
            for line, text, one, other in zip(self.lines, texts, fitting[0], fitting[-1], strict=True):
                if one != other:
                    problem = f'the {column}, "{text}", could be {one:.15g} or {other:.15g}.'
                    raise self.error(line.number, f"{problem} {_PLAIN_NUMBERS}")
        return fitting[0]

    def given_numbers(self, column: str) -> list[float]:
        """Return the values of a column that may have gaps, with NaN for each gap."""
        filled = copy(self)
        filled.lines = [line for line in self.lines if line.values.get(column)]
        numbers = iter(filled.numbers(column))
        return [next(numbers) if line.values.get(column) else math.nan for line in self.lines]

    def _header(self, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
        """Return the header's index among the lines, its delimiter and its names."""
        nearest: set[str] = set()
        for place, line in enumerate(lines[:_MOST_TITLE_LINES]):
            for delimiter in _DELIMITERS:
                header = _fields(line, delimiter)
                found = {name.casefold() for name in header} & set(required)
                if len(found) == len(required):
                    return place, delimiter, header
                nearest = max(nearest, found, key=len)
        missing = " or ".join(f'"{name}"' for name in required if name not in nearest)
        raise InputError(f"{self.path} has no column named {missing}. Its header should be: {','.join(required)}")

    def _is_row(self, fields: list[str]) -> bool:
        """Return whether the fields look like results: every required column is filled, and one with a number."""
        values = [fields[place] if place < len(fields) else "" for place in self._required]
        return all(values) and any(not math.isnan(_number(value, mark)) for value in values for mark in ".,")

    def _records(self, lines: list[str], start: int) -> Iterator[Record]:
        """Yield the records from line `start` on, but for empty ones and repeats of the header."""
        reader, number = csv.reader(lines[start:], delimiter=self._delimiter, skipinitialspace=True), start + 1
        for raw in reader:
            quoted = [part for field in raw if "\n" in field.strip() for part in field.split("\n")]
            if any(self._is_row(_fields(part, self._delimiter)) for part in quoted):
                problem = 'a quote (") opens here, and takes in the rows below. Close it, or remove it.'
                raise self.error(number, problem)
            names = [field.casefold() for field in _cleaned(raw)]
            if any(names) and names != self.columns:
                if all(self.columns[place] in names for place in self._required):
                    raise self.error(number, "this header differs from the first. Give all the rows one.")
                yield number, _cleaned(raw)
            number = start + 1 + reader.line_num

    def _without_comments(self, records: list[Record]) -> list[Record]:
        """A line that begins with # is a comment, unless the rows are labelled #1, #2 and so on."""
        kept = [(number, fields) for number, fields in records if fields[0][:1] != "#" or self._is_row(fields)]
        marked = [number for number, fields in kept if fields[0][:1] == "#"]
        if 0 < len(marked) < len(kept):
            problem = 'this row begins with "#", so it may be a result or a comment. Remove the "#", or the line.'
            raise self.error(marked[0], problem)
        return kept

    def _line(self, number: int, fields: list[str]) -> Line:
        named = max(place for place, name in enumerate(self.columns) if name) + 1
        # A decimal comma may have pushed a number's end into the next column, and an empty value past the last.
        pairs = (self._delimiter.join(fields[place : place + 2]) for place in self._required)
        is_split = len(fields) > len(self.columns) and any(re.fullmatch(r"[-+−]?\d+,\d+", pair) for pair in pairs)
        if is_split or any(fields[named:]):
            problem = f'"{self._delimiter.join(fields):.80}" has more values than the header has names.'
            raise self.error(number, f'{problem} Put quotes around a value that holds a "{self._delimiter}".')
        return Line(number, dict(zip(self.columns, fields, strict=False)))


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"Cannot read {path}: the limit is {MAX_FILE_BYTES // 2**20} MB.")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8".') from None


def _fields(line: str, delimiter: str) -> list[str]:
    return _cleaned(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))


def _cleaned(fields: list[str]) -> list[str]:
    """Return the fields with plain spaces, and without the marks by which a spreadsheet keeps a value as text."""
    texts = (" ".join(unicodedata.normalize("NFC", field).strip("\ufeff\u200b\x1a").split()) for field in fields)
    return [re.sub(r"""^="(.*)"$|^'(?=[-+=@\d])""", lambda found: found[1] or "", text) for text in texts]


def _number(text: str, point: str) -> float:
    """Return the value of `text` if its decimal mark is `point`, or NaN if that is not a finite number."""
    text = text.replace("−", "-")
    if not re.fullmatch(_NUMBER.format(point=point, group=_GROUP_MARKS[point]), text):
        return math.nan
    value = float(re.sub(rf"[{_GROUP_MARKS[point]} '’%]", "", text).replace(point, "."))
    return math.nan if math.isinf(value) else value / 100 if text.endswith("%") else value
