"""The measures of a gait, on moves whose answers are known."""

import numpy as np

from toddle.biped.tasks.walk import BipedWalk


def test_measures_count_each_servos_moves_and_average_the_stance():
    env = BipedWalk()
    env.reset(seed=0)
    # The left toes point out for three moves of four, and the right foot's outer edge is down for one.
    for action in ([1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, -1], [-1, 0, 0, 0]):
        info = env.step(np.array(action))[-1]
    changes = [info[f"{servo}_changes"] for servo in ("left_hip", "left_ankle", "right_hip", "right_ankle")]
    assert changes == [2, 0, 0, 2]
    assert (info["toe_out_degrees"], info["edge_up_degrees"]) == (30 * 3 / 4 / 2, -30 / 4 / 2)
