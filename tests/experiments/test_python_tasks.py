"""A task or searcher that was given as a Python object is never mistaken for its namesake."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from native_tasks import Noise

import toddle
from toddle.search.hill_climb import HillClimb

QUIETLY = {"report": False, "quiet": True, "workers": 1}


@dataclass
class Paid(Noise):
    """Its return is four times `pay`."""

    pay: float = 1.0
    password: str = ""

    def step(self, state, action, random):
        return state, self.pay, False


@pytest.mark.parametrize(
    "tasks",
    [
        [Paid(2.0), Paid(30.0)],
        [partial(Paid, pay=2.0), partial(Paid, 30.0)],
        [lambda: Paid(2.0), lambda: Paid(30.0)],
    ],
    ids=["instances", "partials", "lambdas"],
)
@pytest.mark.parametrize("limits", [[4], [4, 2]])
def test_a_resumed_study_gives_each_cell_its_own_task(tasks, limits, tmp_path):
    file = {"command": "guess", "options": {"samples": 2}, "vary": {"task": tasks, "max_steps": limits}}
    toddle.study(file, seeds=1, out=tmp_path, **QUIETLY)
    with pytest.raises(toddle.InputError, match=r"not the task as this run met it"):
        toddle.resume(tmp_path, task=tasks[0], seeds=2, **QUIETLY)
    cells = toddle.resume(tmp_path, task=tasks, seeds=2, **QUIETLY).summary["cells"]
    assert [cell["scores"] for cell in cells] == [[pay * limit] * 2 for pay in (2, 30) for limit in limits]


def test_a_task_that_comes_again_keeps_its_place(tmp_path):
    low, high = (lambda: Paid(2.0)), (lambda: Paid(30.0))
    variants = [{"task": low}, {"task": high}, {"task": high, "max_steps": 2}, {"task": low, "max_steps": 2}]
    toddle.study({"command": "guess", "variant": variants}, samples=2, seeds=1, out=tmp_path, **QUIETLY)
    with pytest.raises(toddle.InputError, match=r"has no .*<lambda> #3"):
        toddle.resume(tmp_path, task=[low, lambda: Paid(2.0), high], seeds=2, **QUIETLY)
    cells = toddle.resume(tmp_path, task=[low, high, high, low], seeds=2, **QUIETLY).summary["cells"]
    assert [cell["scores"] for cell in cells] == [[8, 8], [120, 120], [60, 60], [4, 4]]


def test_a_resumed_study_gives_each_cell_its_own_searcher(tmp_path):
    def searcher(steps):
        def make(start):
            made = HillClimb(start)
            made.ask = lambda ask=made.ask: ask() * steps
            return made

        return make

    methods = [searcher(1), searcher(0)]
    file = {"options": {"task": "CartPole-v1", "budget": 200, "seed": 0}, "vary": {"method": methods, "hidden": [2, 3]}}
    toddle.study(file, seeds=1, out=tmp_path, **QUIETLY)
    with pytest.raises(toddle.InputError, match=r"method=\[make, make\]"):
        toddle.resume(tmp_path, method=methods[0], seeds=3, **QUIETLY)
    with pytest.raises(toddle.InputError, match="has no own:make #3"):
        toddle.resume(tmp_path, method=[searcher(1), *methods], seeds=3, **QUIETLY)
    studies = toddle.resume(tmp_path, method=methods, seeds=3, **QUIETLY), toddle.study(file, seeds=3, **QUIETLY)
    resumed, unbroken = ([cell["scores"] for cell in study.summary["cells"]] for study in studies)
    assert resumed == unbroken


class Halved(Paid):
    def __init__(self, salary=np.ones(2)):  # noqa: B008
        self.pay, self.salary = np.mean(salary) / 2, salary


@pytest.mark.parametrize(
    ("task", "same", "others"),
    [
        (Paid(2.0), Paid(2), [Paid, Paid(), Paid(3.0), partial(Paid, pay=3.0)]),
        (partial(Paid, pay=2.0), partial(Paid, pay=2), [Paid, partial(Paid, pay=3.0)]),
        (Halved(4.0), Halved(4.0), [Halved(), Halved(np.float32([4, 8])), partial(Halved, salary=2.0)]),
    ],
)
def test_a_run_resumes_only_with_the_numbers_that_its_task_had(task, same, others, tmp_path):
    toddle.guess(task, samples=2, episodes=1, out=tmp_path, **QUIETLY)
    with pytest.raises(toddle.InputError, match=r"in Python\. It was .*pay=2"):
        toddle.resume(tmp_path, samples=4, **QUIETLY)
    for other in others:
        with pytest.raises(toddle.InputError, match=r"not the task as this run met it, .*pay=2"):
            toddle.resume(tmp_path, task=other, samples=4, **QUIETLY)
    assert toddle.resume(tmp_path, task=same, samples=4, **QUIETLY).returns.tolist() == [[8]] * 4


def test_scoring_on_the_bare_class_says_what_the_policy_knew(capsys):
    policy = toddle.guess(Paid(2.0), samples=2, quiet=True).policy
    assert toddle.evaluate(policy, task=Paid)["score"] == 4
    assert "Paid[pay=2], which may differ" in capsys.readouterr().err


@pytest.mark.usefixtures("blank_figures")
def test_the_report_repeats_a_bound_number_and_no_file_holds_bound_text(tmp_path):
    toddle.guess(partial(Paid, pay=2.5, password="open sesame"), samples=2, out=tmp_path, quiet=True)
    assert "toddle.guess(functools.partial(Paid, password=..., pay=2.5), " in (tmp_path / "report.html").read_text()
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize("task", [3, {"a": 1}, partial(int, "1")])
def test_what_is_no_task_gets_a_message_in_a_study(task):
    with pytest.raises(toddle.InputError, match=r"A task is a Gymnasium id|not a Gymnasium environment"):
        toddle.study({"options": {"task": task}}, quiet=True)
