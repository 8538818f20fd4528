"""A table of results as LaTeX that fits one column of a paper. It compiles alone, and also through \\input."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product, zip_longest
from textwrap import wrap
from typing import NamedTuple

from toddle.analysis.results_table import Result, ResultsTable, TaskResults
from toddle.analysis.wording import exactly

_COLUMN_POINTS, _GAP_POINTS = 228, 6
"""A column of the usual two-column styles is 229 to 252 points wide."""
_LETTER_POINTS = {
    letter: points
    for letters, points in {" ,.-[]()il": 2.8, "mw%−+<>&#@": 6.8, "MW": 8.8}.items()
    for letter in letters
}
"""The widths, in 8-point type, of the characters that are unusually narrow or wide."""
_USUAL_POINTS, _CAPITAL_POINTS, _SMALL_TYPE = 4.4, 6.6, 0.92
_USUAL_COLUMNS = 4
_WIDEST_WORDS = {False: (155, 67), True: (120, 102)}
"""The points that one word of a task's name and of a method's may take, by whether the table is turned."""
_PAGE_LINES, _MOST_WAITING_FLOATS = 42, 12
_OPENING = r"""% Made by toddle. Use \input in a paper, or compile this file alone. It needs no package.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\toddlebegin{}\def\toddleend{}%
\else
  \def\toddlebegin{\documentclass[twocolumn]{article}\pagestyle{empty}\begin{document}}\def\toddleend{\end{document}}%
\fi
\toddlebegin
"""


class _Line(NamedTuple):
    """One line of text within an entry of the table."""

    text: str = ""
    small: bool = False
    bold: bool = False

    @property
    def points(self) -> float:
        """The line's approximate width."""
        points = sum(
            _LETTER_POINTS.get(each, _CAPITAL_POINTS if each.isupper() else _USUAL_POINTS) for each in self.text
        )
        return points * (_SMALL_TYPE if self.small else 1) * (1.15 if self.bold else 1)

    @property
    def code(self) -> str:
        code = f"\\textbf{{{escaped(self.text)}}}" if self.bold else escaped(self.text)
        return f"{{\\scriptsize {code}}}" if self.small else code


_Entry = list[_Line]


class _Layout(NamedTuple):
    """The characters of a line: in the first column, in the header, and in an interval or a note."""

    name: int
    heading: int
    detail: int


_LAYOUTS = _Layout(21, 13, 40), _Layout(18, 9, 12), _Layout(15, 8, 10), _Layout(12, 8, 10)
"""A narrower layout is used only if more columns then stand side by side."""


def latex_table(table: ResultsTable) -> str:
    """Tasks are rows, unless there are many more methods. Columns that do not fit go below, under their own header."""
    turned = len(table.columns) > max(_USUAL_COLUMNS, 2 * (len(table.rows) + bool(table.total)))
    grid = min((_grid(table, turned, layout) for layout in _LAYOUTS), key=lambda grid: len(list(_blocks(grid))))
    last = grid[-1] if table.total and not turned else None
    floats: list[list[str]] = []
    room = 0
    for block, rows in product(_blocks(grid), list(_pages(grid))):
        if (height := sum(map(_height, rows)) + 1) > room:
            floats.append([])
            room = _PAGE_LINES
        floats[-1].append(_tabular([[row[0], *row[block]] for row in rows], total=rows[-1] is last))
        room -= height
    parts = [_float(tabulars, number, table.caption) for number, tabulars in enumerate(floats)]
    return _OPENING + "\n".join([*parts, r"\toddleend", ""])


def _grid(table: ResultsTable, turned: bool, layout: _Layout) -> list[list[_Entry]]:
    """Return the header and the rows. If the table is `turned`, its rows are the methods."""
    task_letters, method_letters = (layout.heading, layout.name) if turned else (layout.name, layout.heading)
    task_word, method_word = _WIDEST_WORDS[turned]
    grid = [[[], *(_wrapped(heading, method_letters, method_word) for heading in table.columns)]]
    for task in [*table.rows, *filter(None, [table.total])]:
        entries = (_entry(task.values.get(heading), _decimals(task), layout.detail) for heading in table.columns)
        grid.append([_task_entry(task, task_letters, task_word), *entries])
    return list(map(list, zip(*grid, strict=True))) if turned else grid


def _float(tabulars: list[str], number: int, caption: str) -> str:
    """Return one LaTeX float. A table that is longer than a page goes on in another."""
    lines = [
        r"\begin{table}[tbp]",
        r"\centering",
        r"\caption{Continued.}" if number else f"\\caption{{{escaped(printable(caption))}}}\\label{{tab:toddle}}",
        f"\\medskip\\footnotesize\\setlength{{\\tabcolsep}}{{{_GAP_POINTS / 2:g}pt}}",
        "\n\\par\\medskip\n".join(tabulars),
        r"\end{table}",
    ]
    return "\n".join(lines + [r"\clearpage"] * ((number + 1) % _MOST_WAITING_FLOATS == 0))


def _height(row: list[_Entry]) -> int:
    return max(map(len, row))


def _pages(grid: list[list[_Entry]]) -> Iterator[list[list[_Entry]]]:
    """Yield runs of rows that fit on a page, each under the header."""
    page = grid[:1]
    for row in grid[1:]:
        if len(page) > 1 and sum(map(_height, [*page, row])) >= _PAGE_LINES:
            yield page
            page = grid[:1]
        page.append(row)
    yield page


def _blocks(grid: list[list[_Entry]]) -> Iterator[slice]:
    """Return the fewest runs of columns, of about equal length, that each fit beside the first column."""
    first, *widths = (
        max((line.points for entry in column for line in entry), default=0) for column in zip(*grid, strict=True)
    )
    for count in range(1, len(widths) + 1):
        length = -(-len(widths) // count)
        starts = range(0, len(widths), length)
        widest = max(sum(width + _GAP_POINTS for width in widths[start : start + length]) for start in starts)
        if first + widest <= _COLUMN_POINTS or length == 1:
            yield from (slice(1 + start, 1 + start + length) for start in starts)
            return


def _tabular(rows: Sequence[Sequence[_Entry]], total: bool) -> str:
    """A rule goes below the header, and above the last row if that is a `total`."""
    ruled = {0, 1, len(rows) - 1} if total else {0, 1}
    lines = [f"\\begin{{tabular}}{{@{{}}l{'r' * (len(rows[0]) - 1)}@{{}}}}"]
    for number, row in enumerate(rows):
        lines.append(r"\hline\noalign{\vskip 2pt}" if number in ruled else r"\noalign{\vskip 2pt}")
        lines += [" & ".join(line.code for line in own) + r" \\" for own in zip_longest(*row, fillvalue=_Line())]
    return "\n".join([*lines, r"\hline", r"\end{tabular}"])


def _wrapped(text: str, letters: int, widest_word: float, small: bool = False) -> _Entry:
    """Lines end at a space, or else after a hyphen, slash, underscore or colon. Wide letters count for more."""
    if text := printable(text):
        letters = min(letters, int(letters * _USUAL_POINTS * len(text) / _Line(text).points) + 1)

    def parted(word: re.Match[str]) -> str:
        """A tab marks each place where a line may end."""
        parts = re.split(r"(?<=[-/_:])(?=.)", word[0])
        return "\t".join(piece for part in parts for piece in _pieces(part, letters, widest_word))

    words = re.sub(rf"\S{{{letters + 1},}}", parted, text)
    lines = wrap(
        words, letters + 1, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False, break_long_words=False
    )
    return [_Line(line.replace("\t", ""), small) for line in lines]


def _pieces(word: str, letters: int, widest: float) -> list[str]:
    """A word stays whole, and widens its column. One that no column could hold is parted, first at its capitals."""
    if _Line(word).points <= widest:
        return [word]
    parts = re.split(r"(?<=[a-z])(?=[A-Z])", word)
    return [part[start : start + letters] for part in parts for start in range(0, len(part), letters)]


def _task_entry(task: TaskResults, letters: int, widest_word: float) -> _Entry:
    threshold = None if task.threshold is None else f"threshold {exactly(task.threshold).replace('-', '−')}"
    notes = (_wrapped(note, letters, widest_word, small=True) for note in (task.measure, threshold) if note)
    return [*_wrapped(task.task, letters, widest_word), *(line for note in notes for line in note)]


def _entry(result: Result | None, decimals: int, letters: int) -> _Entry:
    if result is None:
        return [_Line("–")]
    lines = [] if result.value is None else [_Line(_number(result.value, decimals), bold=result.bold)]
    details = [*result.costs, *result.notes]
    if result.low is not None and result.high is not None and result.low < result.high:
        details.insert(0, f"[{_number(result.low, decimals)}, {_number(result.high, decimals)}]")
    return lines + [_Line(line, small=True) for text in details for line in wrap(text, letters, break_long_words=False)]


def _decimals(task: TaskResults) -> int:
    """Return three significant digits of the task's typical value, or two below 1, so that its values line up."""
    sizes = sorted(abs(result.value) for result in task.values.values() if result.value)
    return (
        max(0, 2 - math.floor(math.log10(size)) - (size < 1)) if sizes and (size := sizes[(len(sizes) - 1) // 2]) else 0
    )


def _number(value: float, decimals: int) -> str:
    return (f"{value:z.{decimals}f}" if abs(value) < 1e6 and decimals < 6 else f"{value:z.2e}").replace("-", "−")


_SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "−": "$-$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "°": r"$^\circ$",
    "µ": r"$\mu$",
    **{each: f"\\{name}{{}}" for each, name in zip("ßæÆøØœŒłŁı", "ss ae AE o O oe OE l L i".split(), strict=True)},
    **{"–": r"\textendash{}", "—": r"\textemdash{}", "…": r"\dots{}", "‘": r"\textquoteleft{}", "’": "'"},
    **{"“": r"\textquotedblleft{}", "”": r"\textquotedblright{}"},
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u", "\u0307": "."}
_ACCENTS |= {"\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"}
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi "
        "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(),
        strict=True,
    )
)


def printable(text: str) -> str:
    """Return the text on one line. A character that LaTeX's own fonts lack is given by its number, as in <U+65E5>."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(each if _command(each) else f"<U+{ord(each):04X}>" for each in text)


def escaped(text: str) -> str:
    """Return LaTeX that prints the text and does nothing else. The text must be `printable`."""
    code = "".join(_command(each) or "?" for each in text)
    # Two hyphens or quotes would merge, and a bracket or a star would join the line break before it.
    return re.sub(r"(?<=-)(?=-)|(?<=')(?=')|^(?=[\[*])", "{}", code)


def _command(character: str) -> str | None:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character in _GREEK:
        return f"$\\{_GREEK[character]}$"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return character if " " <= character <= "~" else None
