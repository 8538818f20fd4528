"""Large observations, which the native engine reads in place and lists without their zeros, beside plain NumPy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from guards import guarded
from gymnasium.spaces import Box
from native_tasks import Noise

from toddle.core.randomness import derive
from toddle.core.spaces import describe_actions, describe_observations
from toddle.engines.base import Batch
from toddle.engines.compiled import burst, subroutines
from toddle.engines.compiled.episode import Variant
from toddle.engines.compiled.native import NativeEngine
from toddle.engines.compiled.observation import StoredObservation, is_sparse
from toddle.lanes import where
from toddle.lanes.memory import load, memory_of
from toddle.lanes.program import Program
from toddle.lanes.values import lane
from toddle.policy.network import Networks
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.tasks.dynamics import SEED_TYPES, Dynamics
from toddle.tasks.resolve import resolve_task

COUNTS = {"uint32": 1, "int32": 3, "bool": 37, "int8": 2, "float32": 33, "float64": 2}
TYPES = [np.dtype(name) for name, count in COUNTS.items() for _ in range(count)]
INPUTS = len(TYPES) - 4 + 2 * 50 + 5 + 2
SPACES = {"sparse": Box(0, 1, (INPUTS,), np.int8), "dense": Box(-np.inf, np.inf, (INPUTS,))}
"""A space only chooses the method. Numbers that lie outside it must still be read rightly."""


def state_of(word):
    """For NumPy's arrays and for lane values. Most numbers are zero, and in one state of eight all of them are."""
    shown = word >> 29 != 0
    choices = [((word >> 3 * k) % 53).astype(np.int32) + 99 * (~shown).astype(np.int32) for k in range(3)]
    flags = [shown & ((word >> k % 23) & (8 + k % 7) == 0) for k in range(len(TYPES) - 4)]
    numbers = [flag.astype(dtype) * (k % 9 - 4) for k, (flag, dtype) in enumerate(zip(flags, TYPES[4:], strict=True))
               if dtype.kind != "b"]  # fmt: skip
    return [word, *choices, *flags[:37], *numbers]


def observed(state):
    """A one-hot's value may lie outside its options. Two inputs are not in the state, and have to be computed."""
    one_hots = [
        state[k] == option for k, options in enumerate([(), range(50), range(50), range(3, 8)]) for option in options
    ]
    return [*one_hots[:100], state[4] & state[5], *state[4:], *one_hots[100:], state[-1] * 2]


def following(word):
    return word * 1664525 + 1013904223


def packed(state):
    """Keep some flags, narrow numbers and wide ones in memories. The rest stay single values."""
    memories = [memory_of(part, part[0].type, len(part)) for part in (state[4:39], state[42:43], state[76:])]
    return [*state[:4], memories[0], *state[39:42], memories[1], *state[43:76], memories[2]]


def unpacked(state):
    return [x for own in state for x in ([load(own, k) for k in range(*own.type.shape)] if own.type.shape else [own])]


@cache
def dynamics():
    """It pays its actions, ends by chance, and fails in one episode of sixteen."""

    def step(word, *inputs):
        return [*packed(state_of(following(word))), inputs[-2] - 2 * inputs[-1], word >> 8 & 7 == 0, lane(False, bool)]

    reset = Program.trace(lambda low, _: packed(state_of(low)), SEED_TYPES)
    return Dynamics(
        reset,
        Program.trace(lambda *state: [lane(x, np.float32) for x in observed(unpacked(state))], reset.output_types),
        Program.trace(step, [*reset.output_types, *SEED_TYPES, "int32", "float32", "float32"]),
        Program.trace(lambda word, *_: [where(word >> 12 & 15 == 0, np.nan, 0.0)], reset.output_types),
        [],
    )


def task_with(space):
    spaces = {
        "observation_space": describe_observations(space),
        "action_space": describe_actions(Box(-np.inf, np.inf, (2,))),
    }
    return replace(resolve_task(Noise, max_steps=12), native=None, traced=dynamics(), **spaces)


def guesses(task, scaled=False, **shape):
    network, count = task.architecture(**shape), 13
    scaling = Scaling(*np.random.default_rng(0).uniform(0.2, 1.5, (2, count, INPUTS)).astype(np.float32))
    genomes = Guesses(network, "xavier-normal", 1.0, 3, range(7, 7 + count))
    return Batch(network, genomes, derive(0, range(count)), 3, scaling if scaled else None, moments=True)


def played_in_numpy(batch):
    returns, totals = np.zeros((len(batch), batch.episodes)), np.zeros((len(batch), 1 + 2 * INPUTS))
    networks = Networks(batch.architecture, len(batch))
    for episode in range(batch.episodes):
        networks.load(slice(None), batch.drawn(), batch.scaling)
        word, alive, own = derive(batch.keys, episode).astype(np.uint32), np.ones(len(batch), bool), 0 * totals
        for _ in range(12):
            inputs = np.array(observed(state_of(word)), np.float32).T
            returns[:, episode] += alive * (networks.forward(inputs) @ [1, -2])
            own += alive[:, None] * np.c_[np.ones(len(batch)), inputs, inputs**2]
            word, alive = np.where(alive, following(word), word), alive & (word >> 8 & 7 != 0)
        returns[failed := word >> 12 & 15 == 0, episode] = np.nan
        totals += own * ~failed[:, None]
    return returns, totals


@pytest.fixture(autouse=True)
def in_subroutines(monkeypatch):
    monkeypatch.setattr(subroutines, "_MOST_INLINED_INSTRUCTIONS", 0)


@pytest.mark.parametrize(
    ("kind", "scaled", "shape"),
    [
        ("sparse", False, {}),
        ("sparse", True, {"bias": False, "recurrent": "output"}),
        ("sparse", False, {"hidden": (37, 3), "recurrent": "elman", "bias": False}),
        ("sparse", True, {"hidden": (5,), "activation": "relu"}),
        ("dense", True, {"hidden": (5,), "recurrent": "output"}),
    ],
)
def test_returns_and_totals_are_numpys(kind, scaled, shape):
    batch = guesses(task := task_with(SPACES[kind]), scaled, **shape)
    assert is_sparse(task.input_space, Variant.of(batch)) == (kind == "sparse")
    with NativeEngine(task, 1) as engine, guarded():
        outcome = engine.play(batch)
    returns, totals = played_in_numpy(batch)
    assert 0 < np.isnan(returns).sum() < 10
    np.testing.assert_allclose(outcome.returns, returns, atol=2e-4)
    np.testing.assert_array_equal(outcome.observed, totals)


def test_no_bit_depends_on_skipping_zeros_on_drawing_late_or_on_other_lanes(monkeypatch):
    outcomes = []
    for kind, width in [("dense", 8), ("sparse", 8), ("sparse", 16)]:
        monkeypatch.setattr(burst, "_width", lambda *_, width=width: width)
        batch = guesses(task := task_with(SPACES[kind]), hidden=(5,), activation="relu")
        monkeypatch.setattr(StoredObservation, "usual_length", INPUTS if width == 8 else 0.01)  # drawn whole, or late
        with NativeEngine(task, 1) as engine:
            outcomes += [engine.play(batch).returns, engine.play(replace(batch, genomes=batch.drawn())).returns]
            outcomes.append(np.concatenate([engine.play(batch[k : k + 1]).returns for k in range(len(batch))]))
    np.testing.assert_array_equal(outcomes[1:], [outcomes[0]] * 8)


@pytest.mark.parametrize("weight", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_fails_its_genome_alone_though_its_input_is_zero(weight):
    batch = guesses(task := task_with(SPACES["sparse"]))
    genomes = batch.drawn()
    genomes[2, 0] = genomes[5, 2 * 49] = weight
    with NativeEngine(task, 1) as engine:
        before = engine.play(batch).returns
        spoiled, after = engine.play(replace(batch, genomes=genomes)).returns, engine.play(batch).returns
    np.testing.assert_array_equal(after, before)
    before[[2, 5]] = np.nan
    np.testing.assert_array_equal(spoiled, before)
