"""With --mask no forbidden action is ever taken: in any engine, command or export."""

import json
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from exported import compiled, module, random_policy, session
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from scipy import special, stats

import toddle
from toddle import InputError
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.rollout import roll_out
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.tasks.resolve import resolve_task
from toddle.tracing.language import calls

pytestmark = pytest.mark.usefixtures("narrow_lanes", "without_workers")


class Doors(gym.Env):
    """Two choices, of which the open doors change at each step. It raises an error if a shut one is taken."""

    observation_space, action_space = Box(0, 9, (2,)), MultiDiscrete([3, 4], start=[0, 1])

    def __init__(self, form="method", random_start=True):
        self.form, self.random_start = form, random_start
        if form != "method":
            self.action_masks = None

    def action_masks(self):
        return [door != self.shut % 3 for door in range(3)] + [(door + self.shut) % 2 == 0 for door in range(4)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.shut = 0, int(self.np_random.integers(6)) if self.random_start else 0
        return self.seen(), self.info()

    def step(self, action):
        if action[0] == self.shut % 3 or (action[1] - 1 + self.shut) % 2:
            raise ValueError("that door is shut")
        self.time, self.shut = self.time + 1, (self.shut + int(action[0]) + int(action[1])) % 6
        ended = self.time == 8
        return self.seen(), float(action[0] * 10 + action[1]), ended, False, {} if ended else self.info()

    def seen(self):
        return np.float32([self.time, self.shut])

    def info(self):
        mask = np.array(Doors.action_masks(self), np.int8)
        return {"method": {}, "flat": {"action_mask": mask}, "tuple": {"action_mask": (mask[:3], mask[3:])}}[self.form]


def guesses(task, count, episodes=1, **network):
    shape = task.architecture(**network)
    return Batch(shape, Guesses(shape, "normal", 1.0, 3, range(count)), derive(1, range(count)), episodes)


def plain_taxi(genome, seed):
    """Return the return of a linear network that takes the best allowed action, and how often the mask decided."""
    env, weights, biases = gym.make("Taxi-v4"), genome[:-6].reshape(500, 6), genome[-6:]
    (state, info), total, decided, ended = env.reset(seed=seed), 0, 0, False
    while not ended:
        outputs = weights[state] + biases
        action = max(np.flatnonzero(info["action_mask"]), key=outputs.__getitem__)
        decided += action != outputs.argmax()
        state, reward, terminated, truncated, info = env.step(action)
        total, ended = total + reward, terminated or truncated
    return total, decided


class Strict(gym.Wrapper):
    """Taxi only punishes a forbidden action. This raises an error, and pays for each state, so that paths differ."""

    def step(self, action):
        if not self.unwrapped.action_mask(self.unwrapped.s)[action]:
            raise ValueError("a forbidden action")
        state, reward, *rest = self.env.step(action)
        return state, reward + state, *rest


def test_taxi_earns_what_a_plain_loop_earns():
    task = resolve_task("Taxi-v4", mask=True)
    assert task.spec.threshold == 8 and task.architecture().size == 501 * 6
    batch = guesses(task, 3)
    seeds = task.reset_seeds(derive(batch.keys, 0))
    expected, decided = np.transpose(list(map(plain_taxi, batch.drawn(), seeds, strict=True)))
    assert decided.sum() > 100
    with open_engine(task, "gym", 1) as engine:
        np.testing.assert_array_equal(engine.play(batch).returns[:, 0], expected)
    assert roll_out(task, task.policy(batch.architecture, batch.drawn()[0]), seeds[0]).total == expected[0]


def test_compiled_taxi_takes_no_forbidden_action():
    """An error in a compiled episode would fail the audit, and so would a real episode that went otherwise."""
    task = resolve_task(lambda: Strict(gym.make("Taxi-v4")), max_steps=12, mask=True)
    with open_engine(task, "native", 1) as engine:
        assert np.isfinite(engine.play(guesses(task, 300)).returns).all() and engine.audit.agrees


@pytest.mark.parametrize(
    ("name", "form"), [("gym", "flat"), ("native", "method"), ("native", "tuple"), ("cuda", "flat")]
)
def test_an_engine_plays_as_the_policy_does(name, form):
    if name == "cuda":
        pytest.importorskip("numba_cuda")
    task = resolve_task(Doors, {"form": form, "random_start": False}, mask=True)
    scaling = Scaling(np.float32([4, 2]), np.float32([0.3, 0.5]))
    batch = replace(guesses(task, 6, hidden=(3,), recurrent="output"), scaling=scaling, moments=True)
    with open_engine(task, name, 1) as engine:
        outcome = engine.play(batch)
        # A compiled episode that has failed plays on, and its actions must still be allowed ones.
        broken = replace(batch, genomes=np.full_like(batch.drawn(), np.nan))
        assert np.isnan(engine.play(broken).returns).all()
    for genome, found, observed in zip(batch.drawn(), outcome.returns[:, 0], outcome.observed, strict=True):
        env, policy = Doors(random_start=False), task.policy(batch.architecture, genome, scaling)
        seen, total = [env.reset()[0]], 0
        for _ in range(8):
            observation, reward, *_ = env.step(policy.act(seen[-1], env.action_masks()))
            seen, total = [*seen, observation], total + reward
        assert found == total
        np.testing.assert_array_equal(observed, [8, *np.sum(seen[:8], axis=0), *np.square(seen[:8]).sum(axis=0)])


class Bandit(gym.Env):
    """One step, which pays the action's number."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(4)

    def __init__(self, mask=(0, 1, 0, 1), later=None, actions=None):
        self.mask, self.later, self.action_space = mask, later, actions or self.action_space

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {} if self.mask is None else {"action_mask": self.mask}

    def step(self, action):
        return np.zeros(1, np.float32), float(action), self.later is None, False, self.later or {}


@pytest.mark.parametrize("name", ["gym", "native", "policy"])
def test_a_stochastic_policy_draws_from_the_softmax_of_the_allowed(name):
    task, genome = resolve_task(Bandit, mask=True), np.float32([0, 0, 0, 0, 9, 0.5, 3, -0.5])
    network = task.architecture(stochastic=True)
    if name == "policy":
        (policy := task.policy(network, genome)).reset(seed=0)
        drawn = Counter(policy.act([0], [False, True, False, True]) for _ in range(1000))
    else:
        with open_engine(task, name, 1) as engine:
            drawn = Counter(engine.play(Batch(network, genome[None], derive(0, [0]), 1000)).returns[0].tolist())
    assert drawn.keys() == {1, 3}
    assert stats.binomtest(drawn[1], 1000, special.softmax([0.5, -0.5])[0]).pvalue > 0.001


def test_the_audit_catches_a_wrong_mask(monkeypatch):
    def shut(door):
        return door == 0

    class Either(Bandit):
        """Its actions change nothing, so only the mask itself shows the fault."""

        def action_masks(self):
            return [shut(door) for door in range(4)]

        def step(self, action):
            return super().step(0)

    monkeypatch.setitem(calls.STAND_INS, shut, lambda trace, door: door < 2)
    with pytest.raises(InputError, match="number 1 of the action mask was 0, and compiled it was 1"):
        open_engine(resolve_task(Either, mask=True), "native", 1)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("CartPole-v1", r"no action_masks\(\) method, and no \"action_mask\""),
        ("Pendulum-v1", "continuous"),
        (lambda: Bandit(actions=MultiBinary(4)), r"action: 2 \+ 2 \+ 2 \+ 2. It has 4"),
        (lambda: Bandit(None), "info that its reset returns"),
        (lambda: Bandit(later={"other": 1}), "Only the last step"),
        (lambda: Bandit([1, 1, 1]), "each action: 4. It has 3"),
        (lambda: Bandit(([1, 1, 1], [1, 1]), actions=MultiDiscrete([2, 3])), r"action: 2 \+ 3. It has 3 \+ 2"),
        (lambda: Bandit([0, -np.inf, 0, 0]), "1 or True"),
        (lambda: Bandit([0, 1, 2, 3]), "1 or True"),
        (lambda: Bandit([1, 1, 1, np.nan]), "1 or True"),
        (lambda: Bandit("open"), "1 or True"),
        (lambda: Bandit({1, 3}), "1 or True"),
    ],
)
def test_a_task_without_a_sound_mask_is_refused(task, message):
    with pytest.raises(InputError, match=message):
        resolve_task(task, max_steps=5, mask=True)


def test_a_mask_that_is_missing_only_in_rare_states_stops_a_compiled_run():
    class Forgetful(Bandit):
        def step(self, action):
            rare = self.np_random.random() < 1e-4
            return np.zeros(1, np.float32), 0.0, False, False, {} if rare else {"action_mask": self.mask}

        def reset(self, *, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            return super().reset()

    with pytest.raises(InputError, match="Only the last step"):
        toddle.guess(Forgetful, mask=True, max_steps=5, samples=20_000, episodes=1, seed=0, quiet=True)


def test_a_wrapper_further_out_gives_the_mask():
    class OnlyLast(gym.Wrapper):
        def action_masks(self):
            return np.arange(4) == 3

    policy = random_policy(Bandit.observation_space, Discrete(4))
    policy.genome[-4:] = [300, 200, 100, 0]
    task = lambda: gym.wrappers.ClipReward(OnlyLast(Bandit()), 0, 9)  # noqa: E731
    scores = [toddle.evaluate(policy, task, mask=mask, episodes=2, quiet=True)["score"] for mask in (False, True)]
    assert scores == [0, 3]


def test_wrappers_are_told_from_learners_with_allowed_actions_alone():
    class Tiring(Doors):
        """Its episodes depend on earlier ones, and only the wrapper round it gives the mask."""

        episodes = 0

        def info(self):
            return {}

        def seen(self):
            self.episodes += self.time == 0
            return np.float32([self.time, self.episodes * tires])

    class Masker(gym.Wrapper):
        def action_masks(self):
            return Doors.action_masks(self.unwrapped)

    class Learner(gym.ObservationWrapper):
        total = 0

        def observation(self, observation):
            self.total += 1
            return observation / self.total

    tires = True
    assert not resolve_task(lambda: Masker(Tiring("flat")), mask=True).reproducible
    tires = False
    with pytest.raises(InputError, match="The wrapper Learner changes observations"):
        resolve_task(lambda: Learner(Masker(Tiring("flat"))), mask=True)


def test_a_switch_has_an_entry_for_off_and_one_for_on():
    class Lamps(Bandit):
        def step(self, action):
            assert self.action_space.contains(action) and action.dtype == np.int8
            return super().step(action @ [100, 10, 1])

    task = resolve_task(lambda: Lamps([0, 1, 1, 0, 1, 1], actions=MultiBinary(3)), mask=True)
    with open_engine(task, "gym", 1) as engine:
        assert set(engine.play(guesses(task, 20)).returns.ravel()) == {100, 101}


def test_a_run_keeps_its_mask_through_every_command(tmp_path):
    """`Doors` would raise an error at one forbidden action: in the trial, a baseline, a replay or the report."""
    options = {"engine": "gym", "seed": 0, "episodes": 1, "final_episodes": 20, "quiet": True, "report": False}
    run = toddle.guess(Doors, mask=True, samples=4, scale_observations=True, out=tmp_path / "run", **options)
    assert run.summary["mask"] and run.policy.scaling.mean.shape == (2,)
    longer = toddle.resume(tmp_path / "run", task=Doors, samples=8, report=False, quiet=True)
    unbroken = toddle.guess(Doors, mask=True, samples=8, scale_observations=True, **options)
    np.testing.assert_array_equal(longer.returns, unbroken.returns)

    stored = toddle.Policy.load(tmp_path / "run")
    assert toddle.evaluate(stored, Doors, episodes=5, quiet=True)["mask"]
    assert toddle.evolve(Doors, mask=True, start_from=stored, budget=30, **options).policy.task.mask
    for unmasked in (
        lambda: stored.act([0, 0]),
        lambda: toddle.evaluate(stored, Doors, mask=False),
        lambda: toddle.evolve(lambda: Doors(), start_from=stored, wrappers=[Lenient], **options),
    ):
        with pytest.raises(InputError, match="was made with --mask"):
            unmasked()


class Lenient(gym.ActionWrapper):
    def action(self, action):
        return np.array([(self.unwrapped.shut + 1) % 3, 1 + self.unwrapped.shut % 2])


def test_a_study_varies_the_mask():
    study = {"command": "guess", "seeds": 2, "options": {"task": "Taxi-v4"}, "vary": {"mask": [False, True]}}
    sizes = {"max_steps": 10, "samples": 2, "episodes": 1, "final_episodes": 4}
    run = toddle.study(study, engine="gym", seed=0, quiet=True, **sizes)
    free, masked = run.summary["tasks"]
    assert (free["label"], masked["label"]) == ("Taxi-v4 (mask off)", "Taxi-v4 (mask on)")
    # Each of ten steps costs 1, or 10 if it is a forbidden pick-up or drop-off.
    assert free["baselines"]["random"]["score"] < masked["baselines"]["random"]["score"] == -10
    assert run.champion(1).task.mask and not run.champion(0).task.mask


STEPS = """
#include "policy.h"
void steps(int count, const float *seen, const unsigned char *masks, float *actions) {
    toddle_state state;
    toddle_reset(&state);
    for (int n = 0; n < count; n++)
        toddle_act(&state, seen + n * TODDLE_OBSERVATIONS, masks + n * TODDLE_MASK_SIZE, actions + n * TODDLE_ACTIONS);
}
"""


@pytest.mark.parametrize("space", [Discrete(5, start=-1), MultiDiscrete([2, 3], start=[5, -2])], ids=str)
def test_exports_take_the_best_allowed_action_or_else_the_first(space, tmp_path):
    policy, random = random_policy(Box(-3, 3, (3,)), space, scaled=False, bias=False), np.random.default_rng(0)
    policy.task = policy.task.changed(mask=True)
    seen, masks = random.uniform(-3, 3, (300, 3)).astype(np.float32), random.random((300, 5)) < 0.5
    assert not masks.any(axis=1).all()
    counts, starts = policy.action_space.counts, policy.action_space.starts
    parts = np.split(np.arange(5), np.cumsum(counts)[:-1])
    best = [
        [max(np.flatnonzero(mask[part]), key=outputs[part].__getitem__, default=0) for part in parts]
        for outputs, mask in zip(seen @ policy.genome.reshape(3, 5), masks, strict=True)
    ]
    expected = np.add(best, starts).reshape(300, *space.shape)

    toddle.write_export(policy, tmp_path / "policy.h")
    in_c, python, onnx = compiled(tmp_path, STEPS), module(policy, tmp_path), session(policy, tmp_path)
    in_c("steps", 300, seen, masks, from_c := np.empty(expected.shape, np.float32))
    found = [from_c, *(list(map(each.act, seen, masks, strict=True)) for each in (policy, python))]
    found += onnx.run(None, {"observation": seen, "mask": masks})
    if shutil.which("micropython"):
        script = f"import policy\nprint([policy.act(*each) for each in zip({seen.tolist()}, {masks.tolist()})])"
        found.append(json.loads(subprocess.check_output(["micropython", "-c", script], cwd=tmp_path)))
    for actions in found:
        np.testing.assert_array_equal(actions, expected)

    broken, last = np.full((1, 3), np.nan, np.float32), np.array([[False, True, False, False, True]])
    in_c("steps", 1, broken, last, from_c)
    for action in (from_c[0], onnx.run(None, {"observation": broken, "mask": last})[0][0]):
        assert all(last[0, part[int(each)]] for part, each in zip(parts, np.ravel(action) - starts, strict=True))
    for wrong in (None, [1, 1], [0, 0, 0, 0, 2]):
        with pytest.raises(ValueError, match="a mask should hold 5"):
            python.act(seen[0], wrong)
    with pytest.raises(ValueError, match="mask"):
        onnx.run(None, {"observation": seen})
