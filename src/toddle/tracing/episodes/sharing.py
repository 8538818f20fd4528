"""The state holds objects by value, which is wrong where one is held twice and is later changed or compared."""

from itertools import permutations

import numpy as np

from toddle.lanes.operations import BOOL
from toddle.lanes.values import Lane, any_of, lane
from toddle.tasks.events import Event, Happenings
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.copies import Copier, name_of
from toddle.tracing.objects.records import Form, Records, record_form
from toddle.tracing.objects.shapes import StateShape
from toddle.tracing.paths.cells import Cells
from toddle.tracing.paths.heap import CONTENTS, Location, form_of
from toddle.tracing.paths.templates import Columns, objects_in
from toddle.tracing.paths.values import Copy, Record


class Sharing:
    """Finds the objects of the state that must not be held twice. It knows them by their locations and types."""

    def __init__(self, state: StateShape, step: Records, left: Copier) -> None:
        """`left` has copied what the step left."""
        self._step = step
        self._homes = {key: (location, type(step.owners[key])) for key, location in step.copied.items()}
        self._mattering = {home for key, home in self._homes.items() if key in step.written or key in step.compared}
        self._mattering |= {(place, np.ndarray) for place, held in state.templates.items() if type(held) is Cells}
        self._listed = set[type]()
        """The types whose objects matter in every long list, since a step may take one out and keep it."""
        # An object matters as much where it is now as in any place that a step may pass it on to.
        while not (found := self._passed_on(state, left)) <= self._mattering:
            self._mattering |= found

    def _passed_on(self, state: StateShape, left: Copier) -> set[tuple[Location, type]]:
        step, found = self._step, set[tuple[Location, type]]()
        self._listed |= self._kept_singly(left)
        changed_in_tables = {form[:-1] for form in step.shared_forms}
        for key, home in self._homes.items():
            own = step.owners[key]
            is_listed = step.is_recorded(own) and (type(own) in self._listed or form_of(own) in changed_in_tables)
            if is_listed or any((place, kind) in self._mattering for place, kind, _ in left.sightings.get(key, ())):
                found.add(home)
        for place, held in state.templates.items():
            items = (part for own in objects_in(held) if type(own) is Columns for part in objects_in(own))
            forms = (record_form(item.form, item.contents) for item in items if type(item) is Copy)
            found |= {(place, form[0]) for form in forms if self._matters_in_lists(form)}
        return found

    def _kept_singly(self, left: Copier) -> set[type]:
        """Return the types that matter in the locations which hold a record outside any long list."""
        places = {holder.location for holder in left.holders if type(holder.value) is Record}
        return {kind for place, kind in self._mattering if place in places}

    def _matters_in_lists(self, form: Form) -> bool:
        return form in self._step.shared_forms or form[0] in self._listed

    def in_long_lists(self, left: Copier) -> Lane:
        """Return where a reset or a step leaves a record that matters in two places."""
        if not isinstance(heap := left.heap, Records):
            return lane(False, BOOL)
        kept = self._kept_singly(left)
        forms = [form for form in heap.tables if self._matters_in_lists(form) or form[0] in kept]
        return any_of(heap.held_twice(form, left.holders) for form in forms)

    def errors(self, left: Copier) -> Happenings:
        """Return where a reset or a step leaves any other object that matters in two places."""
        step, happenings = self._step, Happenings()
        compared = {home for key, home in self._homes.items() if key in step.compared and key not in step.written}
        for key, sightings in left.sightings.items():
            lasting = [((key, CONTENTS), np.ndarray, lane(True, BOOL))] if key in left.borrowed else []
            holders = [*sightings, *lasting]
            if not any((place, kind) in self._mattering for place, kind, _ in holders):
                continue
            for (one, kind, here), (other, _, there) in permutations(holders, 2):
                if (one, kind) in self._mattering and (other in step.reads or other[0] == key):
                    use = "compares `{}` by identity" if (one, kind) in compared else "changes `{}` in place"
                    event = Event("error", f"it {use.format(name_of(one, step))}, which is also held elsewhere", None)
                    if (both := here & there).constant:
                        raise Untraceable(event.what)
                    happenings[event] = both | happenings.get(event, False)
        return happenings
