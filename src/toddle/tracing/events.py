"""How compiled episodes report their events: a bit for each, in words that are part of the state."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

import numpy as np

from toddle.lanes.operations import BOOL
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.trace import Event

_EVENTS_A_WORD = 24
"""Results are float32, which holds this many bits exactly."""
_MOST_BRANCHES = 800

Happenings = dict[Event, Lane]
"""Where each event happens."""


def any_of(conditions: Iterable[Lane]) -> Lane:
    return reduce(or_, conditions, lane(False, BOOL))


class EventBits:
    def __init__(self, *happenings: Happenings) -> None:
        """A branch that is always taken is no event."""
        self.events = list(
            dict.fromkeys(
                event
                for events in happenings
                for event, where in events.items()
                if where.constant is None or (where.constant and event.kind != "branch")
            )
        )
        if (branches := sum(event.kind == "branch" for event in self.events)) > _MOST_BRANCHES:
            raise Untraceable(f"it has {branches:,} branches to audit, and the limit is {_MOST_BRANCHES}")
        self.word_count = -(-len(self.events) // _EVENTS_A_WORD)

    def place(self, event: Event) -> tuple[int, int]:
        """The number of the event's word, and its bit there as a mask."""
        word, bit = divmod(self.events.index(event), _EVENTS_A_WORD)
        return word, 1 << bit

    def marked(self, words: Sequence[Lane], happenings: Happenings) -> list[Lane]:
        words = list(words)
        for event in self.events:
            if event in happenings:
                word, mask = self.place(event)
                words[word] = select(happenings[event], words[word] | mask, words[word])
        return words

    def found_in(self, words: Sequence[np.ndarray]) -> list[Event]:
        """The events that happened in any lane or episode. Each word is an array of whole numbers."""
        bits = sum(int(np.bitwise_or.reduce(word)) << (_EVENTS_A_WORD * place) for place, word in enumerate(words))
        return [event for number, event in enumerate(self.events) if bits >> number & 1]
