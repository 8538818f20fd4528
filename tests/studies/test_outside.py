"""Others' results as cells, and the CSV files that they come in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import toddle
from toddle.studies.design.spreadsheet import Sheet

PPO = [500, 499.5, 480.25, 500, 491, 495]
CSV = "task,method,seed,score\n" + "".join(f"CartPole-v1,PPO,{seed},{score}\n" for seed, score in enumerate(PPO))
OPTIONS = {"task": "CartPole-v1", "method": "guess", "budget": 12, "final_episodes": 5, "max_steps": 100, "hidden": ()}


def study(folder, text=CSV, options=(), **file):
    (path := folder / "ppo.csv").write_text(text, encoding="utf-8")
    return toddle.study({"outside": path, "seeds": 5, "options": OPTIONS} | file, seed=0, quiet=True, **dict(options))


def scores(folder, data):
    (path := folder / "scores.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return Sheet(path, ("task", "score")).numbers("score")


def test_outside_results_are_a_cell_that_is_tested_drawn_and_kept_without_their_file(tmp_path):
    done = study(tmp_path).save(tmp_path / "run", report=False)
    ours, theirs = done.summary["cells"]
    assert (theirs["label"], theirs["outside"], theirs["scores"]) == ("PPO", True, PPO)
    assert theirs["iqm"] == stats.trim_mean(PPO, 0.25)
    (comparison,) = done.summary["comparisons"]
    assert comparison["p"] == pytest.approx(stats.mannwhitneyu(ours["scores"], PPO, method="exact").pvalue)
    assert done.summary["verdict"].startswith("“PPO” is best")
    assert [row["score"] for row in done.table("repeats") if row["label"] == "PPO"] == PPO
    figures = done.figures()
    for name in ("scores", "results"):
        assert "PPO" in [label.get_text() for label in figures[name].axes[0].get_yticklabels()]
    with pytest.raises(toddle.InputError, match="no policy"):
        done.champion(1)
    (tmp_path / "ppo.csv").unlink()
    longer = toddle.resume(done, seeds=6, quiet=True, report=False)
    assert [cell["scores"][:5] for cell in longer.summary["cells"]] == [ours["scores"], PPO[:5]]


def test_an_outside_method_can_be_the_baseline_and_lack_a_metric(tmp_path):
    file = {"baseline": {"method": "PPO"}, "vary": {"bias": [True, False]}, "metric": ["return", "episodes_to_solve"]}
    summary = study(tmp_path, options={"threshold": 1e3}, **file).summary
    assert [(each["a"], each["b"]) for each in summary["comparisons"]] == [(0, 2), (1, 2)]
    assert (summary["other_metrics"][0]["comparisons"], summary["other_metrics"][0]["cells"][2]["scores"]) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CartPole-v1,PPO,2", "CartPole-v0,PPO,2", r'line 4: the study has no task "CartPole-v0". Did you mean'),
        ("PPO,2", "PPO,1", "line 4: seed 1 of PPO on CartPole-v1 is on line 3 too"),
        ("PPO,2", "ppo,2", 'line 4: "ppo" and "PPO" may be one method or two'),
        ("480.25", "480,25", "line 4: .* has more values than the header has names"),
        ("480.25", "480 ± 3", 'line 4: the score, "480 ± 3", is not a finite number'),
        ("480.25", "nan", "is not a finite number"),
        ("480.25", "", "line 4: the score is empty"),
        ("480.25", '"480,25"', 'line 4: "480,25" has a decimal comma, but "499.5" on line 3'),
        ("PPO,4", "PPO,mean", 'line 6: "mean" looks like a summary of other rows'),
        ("PPO,4", "PPO,Mittelwert", 'line 6: the seed is "Mittelwert", so this may be a summary'),
        ("PPO,4", "PPO,", 'line 6: the seed is "", so this may be a summary'),
        ("PPO,4", "PPO (std),", r'line 6: "PPO \(std\)" looks like a summary'),
        ("score", "return", 'no column named "score"'),
        ("seed", "Score", 'more than one column named "score"'),
    ],
)
def test_what_is_unclear_is_refused_by_its_line(tmp_path, old, new, message):
    with pytest.raises(toddle.InputError, match=message):
        study(tmp_path, CSV.replace(old, new))


def test_a_name_that_two_tasks_share_is_refused_and_a_given_task_leaves_out_the_others(tmp_path):
    with pytest.raises(toddle.InputError, match=r"could be 'CartPole-v1 \(max_steps 5\)' or"):
        study(tmp_path, vary={"max_steps": [5, 6]})
    narrowed = study(tmp_path, CSV + "Acrobot-v1,PPO,0,-80\n", options={"task": "CartPole-v1"})
    assert narrowed.summary["cells"][1]["scores"] == PPO


@pytest.mark.parametrize(
    "data",
    [
        'task,score\nA,"1,234.5"\nB,-0.25',
        "\ufeffsep=;\r\nMy results;\r\n\r\n Task ; SCORE ;\r\nA;1.234,5;\r\n;;\r\nB;−0,25;\r\n",
        "task\tscore\rA\t1\u202f234,50\rtask\tscore\rB\t-2,5E-01\r".encode("utf-16"),
        ",task,score\n0,A,1234.5\n1,B,-25%\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    assert scores(tmp_path, data) == [1234.5, -0.25]


def test_rows_that_are_labelled_with_a_hash_and_notes_of_two_lines_are_read(tmp_path):
    assert scores(tmp_path, 'run,task,score,notes\n# Tuesday\n#1,A,5,"slow,\nbut fine"\n#2,A,6,\n') == [5, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('task,score,notes\nA,1,\nA,2,"rerun\nA,3,\n', "line 3: a quote"),
        ('task,score,notes\nA,1,"rerun\nA,2,\nA,3,"fine"\n', "line 2: a quote"),
        ("run,task,score\n1,A,5\n#2,A,6\n", 'line 3: this row begins with "#"'),
        ("A,1\ntask,score\nB,2\n", "line 1: this row is above the header"),
        ("task,seed,score\nA,0,5\ntask,score,seed\nA,6,1\n", "line 3: this header differs"),
        ("task,score,notes\nA,0,95,\n", "line 2: .* has more values than the header has names"),
    ],
)
def test_no_row_is_lost_or_shifted_unseen(tmp_path, text, message):
    with pytest.raises(toddle.InputError, match=message):
        scores(tmp_path, text)


@pytest.mark.parametrize("text", ["task;score\nA;1.234", "task;score\nA;1,234", 'task,score\nA,"1,234"\nB,12'])
def test_a_mark_that_could_be_either_is_refused(tmp_path, text):
    with pytest.raises(toddle.InputError, match=r"line 2: .* could be (1.234 or 1234|1234 or 1.234)"):
        scores(tmp_path, text)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_what_python_writes_is_read_back_exactly(tmp_path_factory, values):
    text = "task,score\n" + "".join(f"A,{value!r}\n" for value in values)
    assert scores(tmp_path_factory.mktemp("floats"), text) == values
