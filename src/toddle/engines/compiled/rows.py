"""The table through which the scheduler and a burst talk: a column for each lane, and these rows first."""

SEED_LOW = 0
SEED_HIGH = 1
LENGTH = 2
"""This row counts the steps taken. Zero asks the burst to begin a new episode."""
LIMIT = 3
"""A lane is alive while its length is below this. An episode that ends sets it to zero."""
GENOME = 4
"""Which genome the lane plays."""
SCALING = 5
"""Means and gains start here. After them come the lane's own copy of its genome, if it has one."""
