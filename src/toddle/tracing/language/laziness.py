"""Generator expressions, `map` and `filter`. Python makes items as they are used, and tracing makes all at once.

That is the same unless making items and using them interfere, which is refused.
"""

from collections.abc import Callable, Iterable
from typing import Any

from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.trace import Effects, Trace

_ADVICE = "Write `list(...)` around it"


def made_at_once(trace: Trace, make: Callable[[], Any]) -> Any:
    """Return the iterator that `make` gives, with a note of what making its items read and changed."""
    store, made, earlier_reads = dict(trace.store), set(trace.made), trace.reads
    trace.reads = set()
    try:
        items = make()
    finally:
        reads, trace.reads = trace.reads, earlier_reads
        earlier_reads |= reads
    # The order of random draws changes no distribution.
    ignored = trace.made - made | {id(trace.scratch)}
    changes = any(
        owner not in ignored and held is not store.get((owner, name)) for (owner, name), held in trace.store.items()
    )
    note(trace, items, Effects({location for location in reads if location[0] not in ignored}, changes))
    return items


def note(trace: Trace, iterator: Any, effects: Effects) -> None:
    known = trace.lazy.get(id(iterator), effects)
    trace.lazy[id(iterator)] = Effects(known.reads | effects.reads, known.changes or effects.changes)


def using(trace: Trace, values: Iterable[Any], work: Callable[[], Any], only_collects: bool = False) -> Any:
    """Do work that may take items from these values. `only_collects` if it takes all, and does nothing between."""
    if only_collects or not (lazy := [trace.lazy[id(value)] for value in values if id(value) in trace.lazy]):
        return work()
    if any(effects.changes for effects in lazy):
        raise Untraceable(f"a generator, `map` or `filter` changes something while its items are used. {_ADVICE}")
    before = {location: trace.store.get(location) for effects in lazy for location in effects.reads}
    result = work()
    if any(trace.store.get(location) is not held for location, held in before.items()):
        raise Untraceable(f"it changes what a generator, `map` or `filter` reads, while it uses the items. {_ADVICE}")
    if id(result) in trace.iterators:
        note(trace, result, Effects(set(before), False))
    return result
