"""Searches that the first release stored, finished and unfinished, go on as unbroken ones of today do."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from sample_searches import GENERATIONS, SEARCHES, Climber, ListingClimber, search

import toddle

pytestmark = pytest.mark.usefixtures("without_workers")

SAMPLES = Path(__file__).parents[2] / "samples" / "version-1" / "evolve-checkpoints"
FIRST_RATES = {"es": {"learning_rate": 0.05}, "ars": {"learning_rate": 0.1}}
QUIET = {"workers": 1, "quiet": True, "report": False}


@pytest.fixture
def sample(tmp_path):
    def unpacked(name):
        with tarfile.open(SAMPLES / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path / name

    return unpacked


def assert_same_result(found, expected):
    for name in ("generation", "episodes", "steps", "best", "mean"):
        np.testing.assert_array_equal(found.history[name], expected.history[name])
    np.testing.assert_array_equal(found.store.get("fresh")["returns"], expected.store.get("fresh")["returns"])
    np.testing.assert_allclose(found.policy.genome, expected.policy.genome, atol=1e-6)
    np.testing.assert_array_equal(found.policy.scaling, expected.policy.scaling)
    assert found.summary["champion"] == expected.summary["champion"]


def unbroken(name, **options):
    """The evolution strategies of that release did not adapt."""
    if name in ("cma", "es", "ars"):
        options["settings"] = SEARCHES[name]["settings"] | {"adaptive": False} | FIRST_RATES.get(name, {})
    return search(name, **options)


def own_method(name):
    return {"method": Climber} if name == "own" else {}


@pytest.mark.parametrize("name", SEARCHES)
def test_an_unfinished_search_goes_on_from_the_middle_of_a_generation(name, sample):
    folder = sample(f"{name}-unfinished")
    stored = toddle.load_run(folder).store
    assert stored.record.first_version == 1 and len(stored.get("checkpoint")["keeper.steps"])
    assert_same_result(toddle.resume(folder, **own_method(name), **QUIET), unbroken(name))


@pytest.mark.parametrize("name", SEARCHES)
def test_a_finished_search_opens_and_is_extended_twice(name, sample):
    folder = sample(f"{name}-finished")
    assert toddle.load_run(folder).summary["generations"] == GENERATIONS
    toddle.resume(folder, generations=8, **own_method(name), **QUIET)
    assert_same_result(
        toddle.resume(folder, generations=11, **own_method(name), **QUIET), unbroken(name, generations=11)
    )


def test_a_searchers_list_that_was_never_stored_is_named(sample, capsys):
    run = toddle.resume(sample("own-list-finished"), method=ListingClimber, generations=8, **QUIET | {"quiet": False})
    assert run.summary["generations"] == 8
    assert capsys.readouterr().err.count("did not store the searcher's seen") == 1


def test_a_target_that_the_old_rule_confirmed_is_tested_again(sample):
    folder = sample("target-finished")
    assert toddle.load_run(folder).summary["stopped_by"] == "target"
    summary = toddle.resume(folder, budget=1000, **QUIET).summary
    assert (summary["stopped_by"], summary["generations"]) == ("target", 1)
    assert summary["confirmation"]["episodes"] > 600


@pytest.mark.parametrize(("name", "generations"), [("floor-unfinished", 3), ("floor-finished", 5)])
def test_a_rehearsal_on_the_floor_keeps_its_trials_and_repeats_none(name, generations, sample):
    """A floor has no seeds, so there is no unbroken run to compare with."""
    pytest.importorskip("mujoco")
    before = toddle.load_run(folder := sample(name))
    trials, history = before.store.table("trials"), before.history
    run = toddle.resume(folder, generations=generations, quiet=True, report=False)
    after = run.store.table("trials")
    np.testing.assert_array_equal(after["fitness"][: len(trials["fitness"])], trials["fitness"])
    np.testing.assert_array_equal(run.history["best"][: len(history["best"])], history["best"])
    assert run.history["episodes"].tolist() == [10 + 2 * number for number in range(1, generations + 1)]
    assert len(set(after["name"])) == len(after["name"])
    np.testing.assert_array_equal(run.policy.scaling, before.policy.scaling)
