"""MuJoCo's `data.contact` in the interpreter, as rows in memory of which only those that are used are read."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from toddle.lanes import minimum
from toddle.lanes.operations import FLOAT64, INT32, INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.arrays import filled, new_array
from toddle.tracing.objects.indexing import MOST_CHOSEN_ROWS, ends_of
from toddle.tracing.objects.long_arrays import cropped
from toddle.tracing.objects.scalars import whole_lane
from toddle.tracing.paths.cells import Cells
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import ForeignSequence, number_of

if TYPE_CHECKING:
    from toddle.physics.contact_list import Listing


@cache
def _contact_class() -> type:
    """Return the class of a contact's copy. In the tracer's own package, its objects could not be kept in lists."""
    from mujoco import MjContact

    return type("MjContact", (), {"imitates": MjContact, "__module__": "mujoco"})


class ContactList(ForeignSequence):
    """Like the real list, it shows the contacts of whichever pass came last."""

    def __init__(self, trace: Trace, listing: Callable[[], Listing], stop: Lane | None = None) -> None:
        self._trace, self._listing, self._stop = trace, listing, stop

    def length(self) -> Lane:
        count = self._listing().ncon.astype(INT64)
        return count if self._stop is None else minimum(count, self._stop)

    def item(self, key: Any) -> Any:
        from toddle.physics.contact_list import COLUMNS

        trace, listing = self._trace, self._listing()
        if type(key) is slice:
            if key.step is not None or key.start not in (None, 0):
                raise Untraceable("it takes a slice of MuJoCo's contacts that does not begin with the first")
            return ContactList(trace, self._listing, ends_of(trace, key, number_of(self.length()))[1])
        place = whole_lane(trace, key)
        trace.require((place >= 0) & (place < self.length()), "an index was out of range")
        fields = {}
        for name, columns in COLUMNS.items():
            if isinstance(columns, range):
                fields[name] = new_array(trace, [listing.number(place, x) for x in columns], _dtype(name))
            else:
                number = listing.number(place, columns).astype(_dtype(name))
                fields[name] = number_of(number, int if number.type == INT32 else float)
        return trace.new_instance(_contact_class(), fields)

    def field(self, name: str) -> Any:
        """Return one field of all the contacts, as an array."""
        from toddle.physics.contact_list import COLUMNS

        if name not in COLUMNS:
            raise Untraceable(f"it reads {name} of MuJoCo's contacts, which compiled physics does not compute")
        trace, listing, columns, dtype = self._trace, self._listing(), COLUMNS[name], _dtype(name)
        first, shape = (columns.start, [len(columns)]) if isinstance(columns, range) else (columns, [])
        # A row of a shorter array would be chosen by reading every row.
        made = np.zeros((max(listing.room, MOST_CHOSEN_ROWS + 1), *shape), dtype)
        width = made[0].size

        def element(i: Lane) -> Lane:
            contact, column = (i.astype(INT32) // width, i.astype(INT32) % width) if shape else (i, 0)
            return listing.number(contact, first + column).astype(dtype)

        return cropped(trace, filled(trace, made, Cells.computed(made.size, dtype, element)), {0: self.length()})

    def force(self, place: Lane) -> list[Lane]:
        """Return what `mj_contactForce` gives, which is zero for a contact that does not exist."""
        from toddle.physics.contact_list import FORCE

        exists, listing = (place >= 0) & (place < self.length()), self._listing()
        return [select(exists, lane(listing.number(place, column), FLOAT64), 0.0) for column in FORCE]


def _dtype(field: str) -> np.dtype:
    return INT32 if field.startswith("geom") else FLOAT64
