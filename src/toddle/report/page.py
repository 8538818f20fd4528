"""What a report is made of. Page builders say what to show; `files.py` and `build.py` decide how.

All text is plain, and is escaped when the page is written.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    name: str
    """The name is unique on its page. It names the files under figures/, and is the key in `figures()`."""
    caption: str
    """The caption says in one line how to read the figure."""
    figure: Figure


@dataclass(frozen=True)
class Film:
    name: str
    caption: str
    gif: bytes


@dataclass(frozen=True)
class Link:
    text: str
    path: str
    """The path is relative to the run's folder."""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    """A list of labelled values has an empty header."""
    rows: Sequence[Sequence[str | Link]]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Note:
    """A paragraph that must not be missed."""

    text: str


Part = str | Note | Code | Table | Plot | Film | Link
"""A string is a paragraph. Plots and films that follow each other stand side by side."""


class Later(Sequence[Part | None]):
    """A section's parts, made when they are first read. Those before them are drawn without waiting for these."""

    def __init__(self, make: Callable[[], Sequence[Part | None]]) -> None:
        self._make = make

    @cached_property
    def _parts(self) -> Sequence[Part | None]:
        return self._make()

    def __getitem__(self, index: Any) -> Any:
        return self._parts[index]

    def __len__(self) -> int:
        return len(self._parts)


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part | None]
    """None is skipped, so that a part can be left out in place."""


@dataclass(frozen=True)
class Fact:
    """A headline number."""

    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Page:
    title: str
    verdict: str
    """The answer, in a sentence or two."""
    facts: Sequence[Fact] = ()
    sections: list[Section] = field(default_factory=list)
    command: str | None = None
    """The command that reproduces the run. It closes the page, with the libraries' versions."""

    def parts(self) -> Iterator[Part]:
        return (part for section in self.sections for part in section.parts if part is not None)
