"""What compiled episodes report besides their results: the branches they took, and the limits and errors they met."""

import linecache
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from toddle.core.arrays import Integers
from toddle.lanes.values import Lane, select

_EVENTS_A_WORD = 24
"""Results are float32, which holds this many bits exactly."""
_MOST_QUOTED_LINES = 10


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        """Quote the line, with those that follow while a bracket is open."""
        text = ""
        for line in linecache.getlines(self.file)[max(self.line - 1, 0) :][:_MOST_QUOTED_LINES]:
            is_bracket = text.endswith(("(", "[")) or line.lstrip().startswith((")", "]"))
            text += ("" if is_bracket else " ") + line.strip()
            if sum(map(text.count, "([{")) <= sum(map(text.count, ")]}")):
                break
        return f"{self.file}, line {self.line}: {text.strip():.100}"


class Event(NamedTuple):
    kind: Literal["branch", "limit", "error"]
    what: str
    place: Place | None


Happenings = dict[Event, Lane]
"""The condition under which each event happens."""


@dataclass(frozen=True)
class EventBits:
    """Each possible event has a bit, in words that an episode carries in its state and gives with its results."""

    events: tuple[Event, ...] = ()

    @property
    def word_count(self) -> int:
        return -(-len(self.events) // _EVENTS_A_WORD)

    def marked(self, words: Sequence[Lane], happenings: Happenings) -> list[Lane]:
        """Return the words with the bits of these events set wherever they happen."""
        words = list(words)
        for event in self.events:
            if event in happenings:
                word, mask = self._place(event)
                words[word] = select(happenings[event], words[word] | mask, words[word])
        return words

    def happened(self, event: Event, words: Integers) -> np.ndarray:
        """Return whether the event happened in each episode. `words` has shape (episodes, `word_count`)."""
        word, mask = self._place(event)
        return words[:, word] & mask != 0

    def found_in(self, words: Integers) -> list[Event]:
        """Return the events that happened in any episode. `words` has shape (episodes, `word_count`)."""
        bits = sum(int(np.bitwise_or.reduce(word)) << (_EVENTS_A_WORD * place) for place, word in enumerate(words.T))
        return [event for number, event in enumerate(self.events) if bits >> number & 1]

    def words_of(self, events: Container[Event]) -> list[int]:
        """Return the words in which only these events' bits are set."""
        bits = sum(1 << number for number, event in enumerate(self.events) if event in events)
        return [bits >> (_EVENTS_A_WORD * word) & (2**_EVENTS_A_WORD - 1) for word in range(self.word_count)]

    def _place(self, event: Event) -> tuple[int, int]:
        word, bit = divmod(self.events.index(event), _EVENTS_A_WORD)
        return word, 1 << bit
