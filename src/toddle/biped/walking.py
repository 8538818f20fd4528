"""Whether the biped's champion walks, stands or falls."""

from toddle.biped.transfer import Origin
from toddle.robots.walking import Walking
from toddle.runs.store import Store


def walking_of(store: Store) -> Walking | None:
    """Return None unless the run has a champion whose true distance is known, which it is not on a real floor."""
    if not (origin := store.record.task and Origin.of(store.record.task)):
        return None
    frame = origin.robot.frame
    return Walking.measured(store, "distance_mm", (frame.ankle_height_mm + frame.leg_mm + frame.box_mm) / 1000, 1000)
