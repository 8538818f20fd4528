"""Native twins of Gymnasium's classic control tasks."""

from toddle.tasks.classic.acrobot import Acrobot
from toddle.tasks.classic.cartpole import CartPole
from toddle.tasks.classic.mountain_car import MountainCar, MountainCarContinuous
from toddle.tasks.classic.pendulum import Pendulum
from toddle.tasks.native import NativeTask

_HOME = "gymnasium.envs.classic_control"

TWINS: dict[str, type[NativeTask]] = {
    f"{_HOME}.acrobot:AcrobotEnv": Acrobot,
    f"{_HOME}.cartpole:CartPoleEnv": CartPole,
    f"{_HOME}.continuous_mountain_car:Continuous_MountainCarEnv": MountainCarContinuous,
    f"{_HOME}.mountain_car:MountainCarEnv": MountainCar,
    f"{_HOME}.pendulum:PendulumEnv": Pendulum,
}
"""The native tasks, by the entry point of each one's Gymnasium class. The registry gives limits and thresholds."""
