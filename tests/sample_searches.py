"""The task, searchers and options of the runs in samples/version-1/evolve-checkpoints, which the first release made.

With that release on the path, `python tests/sample_searches.py FOLDER` wrote them. Never write them again.
"""

import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np

import toddle


class Steps(gymnasium.Env):
    """Three steps without chance. The action is rounded, so that no return hangs on the last bits of arithmetic."""

    observation_space = gymnasium.spaces.Box(0, 3, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        miss = round(float(action[0]) * 256) / 256 - (0.5, 0.125, -0.25)[self.time]
        self.time += 1
        return np.float32([self.time]), -(miss**2), self.time == 3, False, {}


gymnasium.register("SampleSteps-v0", Steps)


class Climber(toddle.Searcher):
    """Its state is arrays and numbers, one of which begins as None."""

    def __init__(self, start, settings=None):
        super().__init__(start, settings)
        self.place, self.step, self.record = np.zeros(start.size), 0.5, None

    def ask(self):
        self.tried = self.place + self.step * self.random.normal(size=(4, self.start.size))
        return self.tried

    def tell(self, scores):
        if self.record is None or scores.max() > self.record:
            self.place, self.record = self.tried[scores.argmax()], scores.max()
        else:
            self.step *= 0.8


class ListingClimber(Climber):
    """It also keeps a list, which the first release did not store."""

    def __init__(self, start, settings=None):
        super().__init__(start, settings)
        self.seen = []

    def tell(self, scores):
        self.seen.append(scores.max())
        super().tell(scores)


COMMON = {"engine": "gym", "hidden": (), "seed": 0, "final_episodes": 4, "workers": 1, "quiet": True, "report": False}
GENERATIONS = 6
SEARCHES = {
    "cma": {"method": "cma", "settings": {"guesses": 6, "population": 6}},
    "es": {"method": "es", "settings": {"guesses": 6, "population": 6}},
    "ars": {"method": "ars", "settings": {"guesses": 6, "population": 6}},
    "microbial": {"method": "microbial", "settings": {"population": 4}},
    "microbial-harvey": {"method": "microbial-harvey", "settings": {"population": 4}},
    "hill-climb": {"method": "hill-climb"},
    "guess": {"method": "guess", "settings": {"population": 4}},
    "grid": {"method": "grid", "settings": {"population": 2, "values": [-0.5, -0.25, 0.0, 0.25, 0.5]}},
    "own": {"method": Climber},
}


def search(name, **options):
    return toddle.evolve("SampleSteps-v0", **COMMON | SEARCHES[name] | {"generations": GENERATIONS} | options)


def _interrupted(engine, call, run):
    """Save after every genome, and press Ctrl-C as the engine's `call`th batch begins."""
    calls, play = iter(range(1, 10**6)), engine.play

    def interrupting(self, batch):
        if next(calls) == call:
            raise KeyboardInterrupt
        return play(self, batch)

    hurried = {"play": interrupting, "checkpoint_seconds": 0, "first_batch": lambda *_: 1}
    with mock.patch.multiple(engine, **hurried), suppress(KeyboardInterrupt):
        run()


def _write_samples():
    from toddle.biped.engines.floor import FloorEngine
    from toddle.engines.gym.engine import GymEngine

    for name in SEARCHES:
        search(name, out=f"{name}-finished")
        call = {"cma": 22, "es": 22, "ars": 22, "guess": 16, "own": 16}.get(name, 9)
        _interrupted(GymEngine, call, lambda name=name: search(name, out=f"{name}-unfinished"))
    search("own", method=ListingClimber, out="own-list-finished")
    search("cma", target=-0.05, generations=None, out="target-finished")
    floor = {"rehearse": True, "generations": 3, "max_steps": 2, "hidden": (), "seed": 0, "quiet": True}
    floor |= {"report": False, "settings": {"population": 3}, "final_episodes": 2}
    toddle.evolve_robot(out="floor-finished", **floor)
    _interrupted(FloorEngine, 5, lambda: toddle.evolve_robot(out="floor-unfinished", **floor))


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        _write_samples()
        for folder in Path().iterdir():
            with tarfile.open(destination / f"{folder.name}.tar.xz", "w:xz") as archive:
                archive.add(folder)
