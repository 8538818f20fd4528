import pytest

from toddle.tasks.resolve import resolve_task

mujoco = pytest.importorskip("mujoco")


def test_mujoco_warns_of_a_model_only_once(capfd):
    resolve_task("HalfCheetah-v5", max_steps=5).make_env().close()
    assert "".join(capfd.readouterr()).count("settotalmass") == 1
    assert mujoco.get_mju_user_warning() is None
