"""The table through which the scheduler and a burst talk: a column for each lane, and these rows first."""

SEED_LOW = 0
SEED_HIGH = 1
LENGTH = 2
"""This row counts the steps taken. Zero asks the burst to begin a new episode."""
LIMIT = 3
"""A lane is alive while its length is below this. An episode that ends sets it to zero."""
GENOME = 4
"""The slot that holds the lane's genome."""
SCALING = 5
"""Means and gains start here. After them come the lane's own copy of its genome, if it has one."""

# A genome's slot can end in notes, from which the burst draws a guess's first layer a row at a time, as it needs them.
KEY = 0
"""The guess's own key takes 64 bits. Like the next three, this is a place in the notes, counted in floats."""
QUANTILES = 2
"""The address of the prior's quantiles, or 0 if the whole genome is there."""
SPREAD = 4
DRAWN = 6
"""A byte for each input says whether its row of weights has been drawn."""
