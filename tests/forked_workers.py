"""What the fork server loads, so that a worker of the gym engine starts at once."""

import gc

import gymnasium.envs.classic_control
import gymnasium.envs.mujoco
import gymnasium.envs.toy_text
import gymnasium.utils.env_checker  # noqa: F401
import loky  # noqa: F401
import pandas  # noqa: F401
import pytest  # noqa: F401
import scipy.stats  # noqa: F401

from toddle.engines.gym import player, worker  # noqa: F401

# A worker would spend 0.1 s on playing its first episodes again. The tests of that check do not use these workers.
player._FIRST_SECONDS = 0.005

gc.freeze()  # loky has each new worker collect its garbage, which would copy all this memory.
