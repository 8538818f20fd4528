"""The default search follows the size of the body."""

import gymnasium
import numpy as np
import pytest

import toddle
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import flag_of
from toddle.report.command import command_line

BRIEF = {"generations": 2, "engine": "gym", "workers": 1, "quiet": True, "seed": 0, "final_episodes": 2}


class Body(gymnasium.Env):
    def __init__(self, inputs=400, motors=10, discrete=False):
        self.observation_space = gymnasium.spaces.Box(-1, 1, (inputs,))
        self.action_space = gymnasium.spaces.Discrete(motors) if discrete else gymnasium.spaces.Box(-1, 1, (motors,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32), {}

    def step(self, action):
        return np.zeros(self.observation_space.shape, np.float32), float(np.sum(action)), False, False, {}


def searched(**options):
    run = toddle.evolve(Body, max_steps=1, **BRIEF | options)
    return run.store.record.options["method"], run.policy.architecture.hidden


@pytest.mark.parametrize(
    ("options", "search"),
    [
        ({}, ("pgpe", ())),
        ({"env_args": {"inputs": 399}}, ("cma", (16,))),
        ({"env_args": {"inputs": 1000, "motors": 9}}, ("cma", (16,))),
        ({"env_args": {"discrete": True}}, ("cma", (16,))),
        ({"method": "cma"}, ("cma", (16,))),
        ({"hidden": 16}, ("cma", (16,))),
        ({"settings": {"restarts": False}}, ("cma", (16,))),
    ],
)
def test_only_a_large_body_whose_search_was_not_chosen_gets_pgpe(options, search):
    assert searched(**options) == search


@pytest.mark.parametrize("options", [{}, {"method": "cma"}])
def test_the_command_in_a_report_repeats_the_search(options):
    """It leaves out the options that have their defaults, and so must not leave the choice open."""
    first = toddle.evolve(Body, max_steps=1, **BRIEF | options)
    stored = first.store.record.options
    command = command_line("evolve", EvolveOptions, stored)
    named = {
        name: stored[name] for name, field in EvolveOptions.model_fields.items() if flag_of(name, field) in command
    }
    assert toddle.evolve(Body, quiet=True, **named).policy.genome.tolist() == first.policy.genome.tolist()


def test_a_study_stores_the_search_that_each_cell_ran():
    options = {"task": Body, "max_steps": 1, "generations": 1, "engine": "gym", "final_episodes": 2}
    study = toddle.study({"options": options, "variant": [{}, {"method": "es"}]}, seeds=1, workers=1, quiet=True)
    searches = [(cell["options"]["method"], cell["options"]["hidden"]) for cell in study.summary["cells"]]
    assert searches == [("pgpe", []), ("es", [16])]
