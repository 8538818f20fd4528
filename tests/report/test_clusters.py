import sys

import pytest

import toddle
from toddle.analysis.survey import survey
from toddle.policy.priors import Guesses
from toddle.report.guess.page import cluster_sections


@pytest.fixture(scope="module")
def run():
    return toddle.guess("CartPole-v0", samples=600, episodes=2, bias=False, seed=0)


def test_a_guess_report_clusters_the_networks_that_solve_the_task(run):
    pytest.importorskip("sklearn")
    lines = run.figures()["clusters"].axes[0].lines
    assert sum(len(line.get_xdata()) for line in lines) == run.summary["solved"]["count"]


def test_without_scikit_learn_the_report_says_how_to_get_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    guesses = Guesses(run.policy.architecture, "normal", 1, 0, range(600))
    (section,) = cluster_sections(survey(run.store, 600).shown, guesses, 195)
    assert "[cluster]" in section.parts[0]
