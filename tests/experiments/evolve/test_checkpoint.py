"""What a checkpoint holds, of toddle's own searchers and of a user's."""

import io
import logging
import random
from collections import defaultdict, deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from searching import SCORE_METHODS, climb, searcher
from toy_tasks import Aim

import toddle
from toddle.engines.base import Batch, Engine, Outcome
from toddle.experiments.evolve.state import PartialGeneration
from toddle.policy.architecture import Architecture
from toddle.search.hill_climb import HillClimb

pytestmark = pytest.mark.usefixtures("without_workers")

QUIET = {"workers": 1, "quiet": True, "report": False}
SMALL = {"hidden": (), "seed": 0, "final_episodes": 4, "engine": "gym", **QUIET}

FIELDS = """
    version origin random genomes scaling_mean scaling_gain leader
    partial.returns partial.steps partial.observed partial.metric_names partial.metrics
    tally.generations tally.episodes tally.screening_episodes tally.steps tally.failures tally.seconds
    tally.episode_length target.stage target.batches target.tests target.test_episodes target.returns target.bound
    target.wait_until target.losses.episodes target.losses.counts target.losses.shortfalls
    losses.episodes losses.counts losses.shortfalls leaders.rows leaders.count leaders.stride
    snapshots.rows snapshots.count snapshots.stride snapshots.members
"""
CENTRED, MICROBIAL = "mean guessing normals home round scale", "bounds population scores rivals tried"
SEARCHER_FIELDS = {
    "cma": f"""{CENTRED} diagonal first_sigma sampled steps sigma covariance factor path sigma_path age restarts.count
        restarts.baseline restarts.medians restarts.record restarts.record_centre""",
    "es": f"{CENTRED} updates momentum squares",
    "ars": CENTRED,
    "pgpe": f"{CENTRED} sigmas velocity max_speed genome_steps",
    "microbial": MICROBIAL,
    "microbial-harvey": MICROBIAL,
    "hill-climb": "parent tried",
    "guess": "",
    "grid": "",
}


def through_a_file(arrays):
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))


def test_the_stored_names_are_those_of_the_format():
    """A change to these names is a change of format, and needs a migration."""
    run = toddle.evolve(Aim, generations=1, threshold=1, **SMALL)
    assert {name for name in run.store.get("checkpoint") if not name.startswith("searcher.")} == set(FIELDS.split())


@pytest.mark.parametrize("method", SCORE_METHODS)
def test_a_built_in_searcher_declares_all_its_state(method):
    climb(used := searcher(method, 3), lambda genomes: genomes.sum(axis=1), 200)
    assert set(used.state_arrays()) == {"random", "guessed", *SEARCHER_FIELDS[method].split()}


class Hoarder(toddle.Searcher):
    """Every one of its attributes steers the search."""

    def __init__(self, start, settings=None):
        super().__init__(start, settings)
        self.best, self.state, self._step = None, "explore", 1.0
        self.elite, self.visits, self.recent, self.signs = [], defaultdict(int), deque(maxlen=2), set()
        self.by_rank = {(0, "first"): np.zeros(start.size)}
        self.flat = np.zeros(start.size)
        self.tail = self.flat[1:]
        self.sources = [self.random, random.Random(1), np.random.RandomState(2)]
        self.draw = lambda: start.random.normal(size=(3, start.size))
        self.helper = HillClimb(start)

    def ask(self):
        nudge = sum(source.random() for source in self.sources) + sum(self.recent) + len(self.signs) + self.visits[0]
        centre = self.flat + self.by_rank[0, "first"] if self.best is None else np.mean(self.elite, axis=0) + self.flat
        origin = 0 if self.start.origin is None else self.start.origin
        self.asked = [*(centre + origin + self._step * self.draw() + nudge / 50), *self.helper.ask()]
        return self.asked

    def tell(self, scores):
        self.helper.tell(scores[3:])
        self.best = self.by_rank[0, "first"] = self.asked[scores.argmax()]
        self.elite.append(self.best)
        self.recent.append(scores.max())
        self.signs.add(len(self.elite) % 3)
        self.visits[int(scores.argmax())] += 1
        self.tail += 0.01
        self._step *= 0.5 if self.state == "explore" else 1.5
        self.state = "polish" if self.state == "explore" else "explore"


@pytest.mark.parametrize("from_a_policy", [False, True])
def test_a_users_searcher_resumes_whatever_data_it_keeps(from_a_policy, tmp_path):
    options = SMALL | {
        "method": Hoarder,
        "start_from": toddle.evolve(Aim, generations=1, **SMALL) if from_a_policy else None,
    }
    toddle.evolve(Aim, generations=3, out=tmp_path / "run", **options)
    resumed = toddle.resume(tmp_path / "run", task=Aim, method=Hoarder, generations=7, **QUIET)
    straight = toddle.evolve(Aim, generations=7, **options)
    np.testing.assert_array_equal(resumed.history["mean"], straight.history["mean"])


PLAIN = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.sampled_from(["same", "list"])
)
NUMPY = st.sampled_from([np.float32(0.1), np.int8(3), np.bool_(True), np.array(2.5), np.eye(2)[::-1], np.empty((0, 2))])
DATA = st.recursive(
    PLAIN | NUMPY,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.integers() | st.text(max_size=2) | st.tuples(st.integers()), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(DATA, DATA)
def test_any_nest_of_data_comes_back_with_its_types(first, later):
    saved, restored = searcher("guess", 2), searcher("guess", 2)
    saved.kept, restored.kept = later, first
    restored.restore_state(through_a_file(saved.state_arrays()))
    assert repr(restored.kept) == repr(later)


class Logged(HillClimb):
    def __init__(self, start, settings=None):
        super().__init__(start, settings)
        self.log = logging.getLogger("mine")


class LoggedAndSaysSo(Logged):
    not_stored = ("log",)


class LogsLater(HillClimb):
    def tell(self, scores):
        super().tell(scores)
        self.log = logging.getLogger("mine")


def test_an_attribute_that_cannot_be_stored_is_refused_before_the_run(tmp_path):
    with pytest.raises(toddle.InputError, match=r'"log" holds a Logger.*not_stored'):
        toddle.evolve(Aim, method=Logged, generations=2, out=tmp_path / "run", **SMALL)
    assert not (tmp_path / "run").exists()
    straight = toddle.evolve(Aim, method=Logged, generations=4, **SMALL)
    toddle.evolve(Aim, method=LoggedAndSaysSo, generations=2, out=tmp_path / "run", **SMALL)
    resumed = toddle.resume(tmp_path / "run", task=Aim, method=LoggedAndSaysSo, generations=4, **QUIET)
    np.testing.assert_array_equal(resumed.history["mean"], straight.history["mean"])


def test_one_that_appears_later_refuses_the_resume_until_it_is_left_out(tmp_path, monkeypatch):
    toddle.evolve(Aim, method=LogsLater, generations=2, out=tmp_path / "run", **SMALL)
    again = {"task": Aim, "method": LogsLater, "generations": 4, **QUIET}
    with pytest.raises(toddle.InputError, match=r'cannot be resumed.*"log"'):
        toddle.resume(tmp_path / "run", **again)
    monkeypatch.setattr(LogsLater, "not_stored", ("log",))
    assert toddle.resume(tmp_path / "run", **again).summary["generations"] == 4


def test_a_function_that_was_swapped_is_not_taken_for_the_first():
    saved, restored = searcher("guess", 2), searcher("guess", 2)
    saved.phase, restored.phase = saved.tell, restored.ask
    with pytest.raises(toddle.InputError, match='"phase" held tell'):
        restored.restore_state(saved.state_arrays())


class OneAtATime(Engine):
    checkpoint_seconds = 0

    def first_batch(self, architecture, episodes):
        return 1

    def play(self, batch):
        keys = batch.keys[:, None].astype(float)
        return Outcome(keys, np.ones(len(batch), int), metrics={"double": 2 * keys})


def test_a_generation_played_in_slices_keeps_every_slices_metrics_across_a_checkpoint():
    network, engine = Architecture(inputs=1, outputs=1), OneAtATime(None, 1)
    batch = Batch(network, np.zeros((3, network.size)), np.arange(3, dtype=np.uint64), 1, metrics=True)
    first, second, saved = PartialGeneration(), PartialGeneration(), []
    whole = engine.follow(first.play(batch, engine, lambda: saved.append(first.state_arrays())))
    second.restore_state(through_a_file(saved[-1]))
    resumed = engine.follow(second.play(batch, engine, lambda: None))
    assert len(saved) == 2
    assert whole.metrics["double"].tolist() == resumed.metrics["double"].tolist() == [[0], [2], [4]]
