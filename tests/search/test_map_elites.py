"""MAP-Elites on a problem whose best score in every cell is known, and beside pyribs."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from searching import searcher

from toddle.core.errors import InputError
from toddle.search.map_elites import MeasureGrid
from toddle.search.methods import parse_settings

SIZE, BINS, RANGES = 8, 12, [[-4, 4], [-4, 4]]
GRID = {"measures": ["x", "y"], "bins": BINS, "ranges": RANGES}


def truth(genomes):
    """The first two genes are the measures. Every cell's best score is 10, where the other genes are all 1."""
    return 10 - ((genomes[:, 2:] - 1) ** 2).sum(axis=1), genomes[:, :2].astype(float)


def illuminate(search, evaluations, noise=0.0):
    random = np.random.default_rng(0)
    while evaluations > 0:
        scores, measures = truth(search.ask())
        search.tell(scores + noise * random.standard_normal(len(scores)), measures)
        evaluations -= len(scores)
    return search


def test_without_noise_it_matches_pyribs_on_the_same_budget():
    from ribs.archives import GridArchive
    from ribs.emitters import IsoLineEmitter
    from ribs.schedulers import Scheduler

    ours, theirs = [], []
    for seed in range(4):
        search = searcher("map-elites", SIZE, seed, guesses=100, population=100, sigma=0.1, **GRID)
        scores = truth(illuminate(search, 4000).elites()[0])[0]
        ours.append([len(scores), scores.sum()])
        archive = GridArchive(solution_dim=SIZE, dims=[BINS] * 2, ranges=RANGES, seed=seed)
        first = searcher("guess", SIZE, seed, population=100).ask()
        emitter = IsoLineEmitter(
            archive, iso_sigma=0.1, line_sigma=0.2, initial_solutions=first, batch_size=100, seed=seed
        )
        scheduler = illuminate(Scheduler(archive, [emitter]), 4000)
        theirs.append([len(scheduler.archive), archive.data("objective").sum()])
        # The cells are the same ones, too.
        places = search.grid.places(archive.data("measures"))
        np.testing.assert_array_equal(places, archive.int_to_grid_index(archive.data("index")))
    assert np.mean(ours, axis=0) == pytest.approx(np.mean(theirs, axis=0), rel=0.03)


def test_retries_keep_luck_out_of_the_archive():
    def outcome(**retries):
        search = illuminate(searcher("map-elites", SIZE, **GRID, **retries), 40_000, noise=2.0)
        genomes, claimed = search.elites()
        return truth(genomes)[0].mean(), (claimed - truth(genomes)[0]).mean()

    (quality, luck), (naive_quality, naive_luck) = outcome(), outcome(retries=0)
    assert naive_luck > 4 and abs(luck) < 0.5
    assert quality > max(naive_quality, 9)


def test_its_state_is_all_declared_and_survives_a_file():
    first, second = (searcher("map-elites", SIZE, measures=["x", "y"]) for _ in range(2))
    results = truth(illuminate(first, 1000, noise=1.0).ask())
    assert not first.undeclared_state()
    np.savez(file := io.BytesIO(), allow_pickle=False, **first.state_arrays())
    second.restore_state(dict(np.load(io.BytesIO(file.getvalue()))))
    for search in (first, second):
        search.tell(*results)
        illuminate(search, 500, noise=1.0)
    np.testing.assert_array_equal(first.ask(), second.ask())


VALUES = st.lists(st.sampled_from([np.nan, -3e38, -1.0, 0.0, 1e-300, 2.5, 3e38]), min_size=1, max_size=7)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(VALUES, VALUES, st.booleans())
def test_any_results_leave_one_sound_elite_in_each_cell(scores, measures, from_origin):
    origin = np.zeros(3) if from_origin else None
    search = searcher("map-elites", 3, origin=origin, measures="a,b", guesses=5, population=6)
    for turn in range(8):
        count = len(genomes := search.ask())
        assert count and np.isfinite(genomes).all()
        told = np.nan_to_num(np.resize(np.roll(scores, turn), count), nan=-np.inf, neginf=-np.inf)
        search.tell(told, np.resize(np.roll(measures, turn), (count, 2)))
        places = search.grid.places(search.measures[search.ranks == 0])
        assert len(np.unique(places, axis=0)) == len(places) and np.isfinite(search.elites()[1]).all()


def test_ranges_that_were_not_given_widen_to_hold_what_is_seen():
    grid = MeasureGrid(np.array([4]), None)
    grid.cover(np.array([[0.0], [1.0]]))
    assert grid.places(np.array([[0.0], [0.3], [1.0]])).ravel().tolist() == [0, 1, 3]
    grid.cover(np.array([[10.0]]))
    assert grid.ranges.tolist() == [[0, 11]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "--set measures="),
        ({"measures": "[a, a]"}, "each metric once"),
        ({"measures": ["a", "b"], "bins": [2, 3, 4]}, "one for each of the 2"),
        ({"measures": "a", "ranges": [[1, 1]]}, "low below high"),
    ],
)
def test_impossible_settings_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        parse_settings("map-elites", given)


def test_a_grid_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="fewer bins"):
        searcher("map-elites", 100, measures="a,b,c", bins=1000)
