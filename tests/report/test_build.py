from html.parser import HTMLParser

import matplotlib as mpl
import numpy as np
import pytest
from guess_stores import guess_store

import toddle
from toddle.core.errors import InputError
from toddle.report import build
from toddle.report.build import figures, write_report
from toddle.report.drawing import picture
from toddle.report.files import render
from toddle.report.page import Code, Fact, Link, Note, Page, Section, Table

NASTY = """</title><script>alert("$x$")</script> & {{ 7 * 7 }}"""


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def returns(networks=60, episodes=4):
    random = np.random.default_rng(0)
    return 3 * random.normal(size=(networks, 1)) + random.normal(size=(networks, episodes))


def test_all_text_stays_text():
    parts = [NASTY, Note(NASTY), Code(NASTY), Table([NASTY], [[NASTY], [Link(NASTY, "javascript:a b")]]), None]
    parsed = Parsed(render(Page(NASTY, NASTY, [Fact(NASTY, NASTY, NASTY)], [Section(NASTY, parts)]), {}))
    assert "script" not in parsed.tags
    assert parsed.text.count(NASTY) == 13
    assert parsed.addresses == ["data:,", "./javascript%3Aa%20b"]


def test_an_unfinished_run_gets_a_self_contained_page_and_files_for_papers(tmp_path):
    settings = dict(mpl.rcParams)
    store = guess_store(returns(), 100, folder=tmp_path / "a run é")
    parsed = Parsed(write_report(store, None, threshold=2.5).read_text(encoding="utf-8"))
    assert "unfinished" in parsed.text
    assert "reached 2.5 on Toy-v0" in parsed.text
    assert "--threshold 2.5" in parsed.text
    assert all(address.startswith("data:") for address in parsed.addresses)
    names = ["best-of-n", "chance-to-solve", "histogram", "ranked", "scores-by-guess", "spread"]
    files = sorted((store.folder / "figures").iterdir())
    assert [file.name for file in files] == [f"{name}.{kind}" for name in names for kind in ("pdf", "png")]
    assert not any(b"/Type3" in file.read_bytes() for file in files)
    assert dict(mpl.rcParams) == settings


def test_figures_show_the_data_without_pyplot():
    values = returns()
    drawn = figures(guess_store(values, 2), None)
    episodes, scores, threshold = drawn["ranked"].axes[0].lines
    assert np.sort(episodes.get_ydata()) == pytest.approx(np.sort(values.ravel()))
    assert scores.get_ydata() == pytest.approx(np.sort(values.mean(axis=1)))
    assert threshold.get_ydata() == [2, 2]
    assert drawn["histogram"].axes[0].patches[0].get_data().values.sum() == 60
    assert drawn["spread"].axes[0].lines[0].get_ydata() == pytest.approx(values.std(axis=1, ddof=1))
    assert all(axes.get_xlabel() and axes.get_ylabel() for figure in drawn.values() for axes in figure.axes)
    assert all(figure.canvas.manager is None for figure in drawn.values())
    assert drawn["ranked"]._repr_png_().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values",
    [[[3.0]], np.full((5, 3), -200.0), np.full((2, 2), np.nan), [[1e30, -1e30], [np.nan, 1], [1e30, 1e30]]],
    ids=["one return", "all equal", "all failed", "huge"],
)
def test_degenerate_returns_still_draw(values):
    values = np.array(values)
    drawn = figures(guess_store(values, 0, champion=values[0], baselines=[values[0], values[-1]]), None)
    assert "champion-returns" in drawn
    assert all(picture(figure, "png", dpi=20) for figure in drawn.values())


def test_a_run_in_memory_says_how_to_get_a_folder():
    with pytest.raises(InputError, match=r"run\.save"):
        write_report(guess_store(returns()), None)


@pytest.mark.parametrize(("command", "options"), [("guess", {"samples": 20}), ("evolve", {"generations": 1})])
def test_a_stopped_extension_does_not_show_the_old_champion(command, options, tmp_path):
    run = getattr(toddle, command)("CartPole-v1", out=tmp_path / "run", report=False, seed=0, **options)
    run.store.commit(finished=False)
    page = build._page(run.store, None, None, film=False)
    assert "unfinished" in page.verdict and "fresh episodes" not in page.verdict
    assert [fact.value for fact in page.facts if fact.label == "Champion's score"] == ["none yet"]
