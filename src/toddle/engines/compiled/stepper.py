"""Single compiled steps from chosen states, for checking a native task."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.lanes.llvm.machine import Compiled
from toddle.tasks.dynamics import Dynamics


def step_on_lanes(dynamics: Dynamics, states: Floats, actions: Floats) -> Floats:
    """A row for each row of `states` and `actions`: the next observation, the reward, and whether it ended."""
    *following, reward, ended = Compiled(dynamics.step)([*states.T, 0, 0, 1, *actions.T])
    return np.column_stack([*Compiled(dynamics.observe)(following), reward, ended])
