import toddle


def test_rounds_are_tournaments_only_when_every_cell_holds_them():
    def title(methods):
        options = {"task": "CartPole-v1", "budget": 100, "final_episodes": 5, "workers": 1}
        study = toddle.study({"options": options, "vary": {"method": methods}}, seeds=2, seed=0)
        return study.figures()["mean-curves"].axes[0].get_title()

    assert title(["microbial"]) == "Tournament best"
    assert title(["microbial", "cma"]) == "Generation best"


def test_a_guess_study_says_how_many_networks_its_shares_rest_on(tmp_path):
    options = {"task": "CartPole-v1", "samples": 12, "final_episodes": 5, "workers": 1}
    toddle.study({"command": "guess", "options": options}, seeds=1, seed=0, out=tmp_path / "study")
    assert "It tries 12 networks." in (tmp_path / "study/report.html").read_text(encoding="utf-8")
