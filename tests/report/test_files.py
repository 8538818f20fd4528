import shutil

import numpy as np
import pytest
from guess_stores import guess_store

import toddle
from toddle.report.build import write_report
from toddle.report.drawing import new_figure
from toddle.report.files import write_plot
from toddle.report.page import Plot


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reported") / "run"
    write_report(guess_store(np.random.default_rng(0).normal(size=(20, 1)), None, folder=folder), None, threshold=1)
    return folder


@pytest.fixture
def store(reported, tmp_path):
    """A copy of a run whose report was written with a threshold."""
    return toddle.load_run(shutil.copytree(reported, tmp_path / "run")).store


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.usefixtures("blank_figures")
def test_a_new_report_removes_only_the_figures_that_toddle_drew_and_no_longer_shows(store):
    folder = store.folder / "figures"
    shutil.copy(folder / "chance-to-solve.pdf", folder / "for-the-paper.pdf")
    for name in ("clusters.png", "clusters.pdf"):
        new_figure().savefig(folder / name)
    (folder / "champion.gif").write_bytes(b"GIF89a;")
    before = names(folder)
    write_report(store, None)
    assert before - names(folder) == {"chance-to-solve.pdf", "chance-to-solve.png"}


@pytest.mark.usefixtures("blank_figures")
def test_an_edited_page_or_figure_is_kept(store):
    edited = [store.folder / name for name in ("report.html", "figures/ranked.png", "figures/chance-to-solve.pdf")]
    for path in edited:
        path.write_bytes(path.read_bytes() + b"mine")
    write_report(store, None)
    kept = {path.name: path.read_bytes()[-4:] for path in store.folder.glob("**/kept/*")}
    assert kept == {path.name: b"mine" for path in edited}
    assert [path.exists() for path in edited] == [True, True, False]


@pytest.mark.usefixtures("blank_figures")
def test_an_extension_without_a_report_leaves_no_figure_of_the_shorter_run(tmp_path):
    run = toddle.evolve("CartPole-v1", generations=1, max_steps=5, final_episodes=2, seed=0, out=tmp_path / "run")
    (run.folder / "figures/mine.png").write_bytes(b"mine")
    assert "champion.gif" in names(run.folder / "figures")
    toddle.resume(run, generations=2, report=False)
    assert names(run.folder / "figures") == {"mine.png"}


def test_many_panels_of_dots_make_one_bitmap(tmp_path):
    figure = new_figure(2, 2)
    for axes in figure.subplots(2, 2).flat:
        axes.plot([0, 1], ".", rasterized=True)
    write_plot(Plot("panels", "", figure), tmp_path)
    assert (tmp_path / "panels.pdf").read_bytes().count(b"/SMask ") == 1


@pytest.mark.usefixtures("blank_figures")
def test_an_earlier_film_is_kept_only_while_it_shows_the_champion(tmp_path):
    run = toddle.evolve("CartPole-v1", generations=1, max_steps=5, final_episodes=2, seed=0, out=tmp_path / "run")
    film = (run.folder / "figures/champion.gif").read_bytes()
    assert "filmed for an earlier report" in write_report(run.store, None).read_text(encoding="utf-8")
    assert (run.folder / "figures/champion.gif").read_bytes() == film
    run.store.policy.genome[0] += 1
    assert "image/gif" not in write_report(run.store, None).read_text(encoding="utf-8")
    assert "champion.gif" not in names(run.folder / "figures")
