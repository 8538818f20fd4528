"""The tasks of popular packages, unchanged: whether they compile, and their speed beside the gym engine and gymnax.

python -m benchmarks.packages [--seconds 2] [--episodes 20] [--hidden none] [PACKAGE or TASK ...]

Each task has a real guess run, so its speed includes the audits that fall due in the search. They weigh less in a
longer one. A name may be any part of a package's or a task's.
"""

import argparse
import time
import warnings
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from typing import NamedTuple

import gymnasium
import numpy as np

from benchmarks.table import figure, header, row
from toddle.analysis.wording import one_line
from toddle.api.guess import guessing
from toddle.core.console import silenced
from toddle.core.errors import InputError, RunError
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.shares import usable_cores
from toddle.experiments.options import TimedGuessOptions
from toddle.experiments.setup import prepared
from toddle.policy.priors import Guesses

POPGYM = """Autoencode Battleship Concentration CountRecall HigherLower LabyrinthEscape LabyrinthExplore MineSweeper
MultiarmedBandit NoisyPositionOnlyCartPole NoisyPositionOnlyPendulum PositionOnlyCartPole PositionOnlyPendulum
RepeatFirst RepeatPrevious VelocityOnlyCartpole"""
MINATAR = {"Asterix": 1000, "Breakout": 1000, "Freeway": 2500, "Seaquest": 1000, "SpaceInvaders": 1000}
"""The games have no step limits of their own, so they get those of gymnax's ports."""
GYMNAX_BATCHES = (1, 4, 16, 64)


def trading():
    """gym-trading-env ships no prices, so these are a random walk."""
    import gym_trading_env  # noqa: F401
    import pandas

    close = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 500)))
    prices = {"close": close, "feature_change": np.diff(close, prepend=close[0]) / close}
    return gymnasium.make("TradingEnv", df=pandas.DataFrame(prices, pandas.date_range("2020", periods=500)), verbose=0)


def unchanged(*names):
    return {name: {} for name in names}


PACKAGES = {
    ("Gymnasium's toy text", "gymnasium"): {
        **unchanged("Blackjack-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4"),
        **{name: {"max_steps": 200} for name in ("CliffWalking-v1", "CliffWalkingSlippery-v1")},
    },
    ("MinAtar", "minatar"): {f"MinAtar/{game}-v1": {"max_steps": steps} for game, steps in MINATAR.items()},
    ("POPGym", "popgym"): unchanged(*(f"popgym-{name}Easy-v0" for name in POPGYM.split())),
    ("MiniGrid", "minigrid"): unchanged("MiniGrid-Empty-8x8-v0", "MiniGrid-DoorKey-8x8-v0", "MiniGrid-FourRooms-v0"),
    ("Gymnasium-Robotics", "gymnasium_robotics"): unchanged("PointMaze_UMaze-v3"),
    ("gym-anytrading", "gym_anytrading"): unchanged("forex-v0", "stocks-v0"),
    ("gym-trading-env", "gym_trading_env"): {"TradingEnv": {"task": trading}},
    ("MO-Gymnasium", "mo_gymnasium"): {
        name: {"wrappers": ["mo_gymnasium.wrappers:LinearReward"]} for name in ("deep-sea-treasure-v0", "minecart-v0")
    },
    ("OR-Gymnasium", "or_gymnasium"): unchanged("InvManagement-v0"),
    ("flappy-bird-gymnasium", "flappy_bird_gymnasium"): {"FlappyBird-v0": {"max_steps": 1000}},
    ("highway-env", "highway_env"): unchanged("highway-fast-v0"),
}
"""Each package's name and module, and its tasks with their options."""


class Result(NamedTuple):
    start_up: float
    rate: float
    gym_rate: float
    sizes: list[int]
    """The sizes of the network's layers, from its inputs on."""

    @property
    def ratio(self):
        return self.rate / self.gym_rate


def gym_rate(task, network, seconds=0.6):
    """Play ever larger batches until the rate stops rising. The engine makes its environments during the first few."""
    with open_engine(task, "gym", None) as engine:
        count, rates = 2 * engine.workers, []
        while len(rates) < 3 or rates[-1] > 1.15 * max(rates[:-1]):
            batch = Batch(network, Guesses(network, "normal", 1.0, 1, range(count)), derive(1, range(count)), 1)
            engine.prepare(batch)
            began = time.perf_counter()
            steps, elapsed = engine.play(batch).steps.sum(), time.perf_counter() - began
            rates += [steps / elapsed] * (elapsed > seconds)
            count = int(count * np.clip(1.4 * seconds / elapsed, 1, 30))
    return max(rates)


def measure(options):
    """Raises toddle's own error if the task is refused or fails an audit."""
    began = time.perf_counter()
    with silenced(), prepared(options) as setup:
        start_up, network = time.perf_counter() - began, setup.architecture
        summary = guessing(setup).run_new(setup.record(), options, [None]).summary
    assert summary["audit"]["agrees"]
    rate, sizes = summary["total_steps"] / summary["search_seconds"], [network.inputs, *network.hidden, network.outputs]
    return Result(start_up, rate, gym_rate(setup.task, network), sizes)


def load(module):
    """Import a package, which registers its tasks."""
    with warnings.catch_warnings():  # gym-trading-env turns every warning into an error.
        import_module(module)


def summarise(name, results):
    ratios = [result.ratio for result in results if result]
    speeds = [f"{figure(pick(ratios))}x" if ratios else "" for pick in (median, min)]
    row(name, f"{len(ratios)} of {len(results)}", *speeds)


def beside_gymnax(results, episodes):
    from benchmarks.peers import jax_guessing as peer

    header(
        "MinAtar beside gymnax's ports: millions of steps a second", "Game", "toddle", "gymnax", "Its batch", "Ratio"
    )
    for game, result in results.items():
        port = peer.Gymnax(f"{game}-MinAtar", noisy=game != "Breakout")
        theirs, batch = peer.steps_per_second(port, result.sizes, MINATAR[game], GYMNAX_BATCHES, episodes)
        row(game, figure(result.rate / 1e6), figure(theirs / 1e6), batch, f"{figure(result.rate / theirs)}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--hidden", default="none")
    arguments = vars(parser.parse_args())
    wanted = [name.lower() for name in arguments.pop("names")]
    arguments |= {"engine": "native", "seed": 0, "samples": 10**7, "final_episodes": 10, "extra_episodes": 0}
    warnings.simplefilter("ignore")

    title = f"Guessing on {usable_cores()} cores: millions of steps a second"
    header(title, "Task", "Inputs", "Compiled", "gym engine", "Ratio", "Start-up, s", "Why it does not compile")
    results = {}
    for (package, module), tasks in PACKAGES.items():
        for name, options in tasks.items():
            if not any(part in f"{package} {name}".lower() for part in wanted):
                continue
            if package not in results:
                load(module)
            own = results.setdefault(package, {})
            try:
                with warnings.catch_warnings():  # gym-trading-env sets its filter again when its task is made.
                    own[name] = result = measure(TimedGuessOptions(**{"task": name, **arguments, **options}))
            except (InputError, RunError) as refusal:
                own[name] = None
                row(name, *[""] * 5, one_line(str(refusal)).replace("|", r"\|"))
            else:
                rates = figure(result.rate / 1e6), figure(result.gym_rate / 1e6)
                row(name, result.sizes[0], *rates, f"{figure(result.ratio)}x", f"{result.start_up:.1f}", "")

    header("Each package's speed beside the gym engine", "Package", "Tasks that compile", "Median", "Least")
    for package, own in results.items():
        summarise(package, own.values())
    summarise("All", [result for own in results.values() for result in own.values()])
    games = {game: result for game in MINATAR if (result := results.get("MinAtar", {}).get(f"MinAtar/{game}-v1"))}
    games.pop("SpaceInvaders", None)  # JAX's compiler ends the process on gymnax's port of it.
    if games and find_spec("gymnax"):
        beside_gymnax(games, arguments["episodes"])


if __name__ == "__main__":
    main()
