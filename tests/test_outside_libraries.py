"""What toddle does about libraries of another version, or in another place, than it was written for."""

import os
import socket
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import toddle
from toddle.biped.pi import hardware
from toddle.biped.robot import Robot
from toddle.core.mujoco_library import import_mujoco
from toddle.engines.camera import headless_opengl
from toddle.engines.choose import open_engine
from toddle.engines.ray import cluster
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Independence

NEW_WORKERS = FULL_TRIAL = True

EXTRAS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def test_the_biped_extra_leaves_an_old_mujoco_alone_and_the_biped_says_how_to_replace_it(monkeypatch):
    wanted, *_ = map(Requirement, EXTRAS["biped"])
    assert wanted.name == "mujoco" and "3.3.0" in wanted.specifier
    monkeypatch.setattr("mujoco.__version__", "3.17.0")
    with pytest.raises(toddle.InputError, match=r"has 3\.17\.0.*pip uninstall mujoco"):
        import_mujoco()


def test_no_local_cluster_starts_on_a_ray_whose_private_parts_are_unread(monkeypatch):
    ray = pytest.importorskip("ray")
    assert ray.__version__ in (allowed := Requirement(*EXTRAS["ray"]).specifier) and "2.62.0" not in allowed
    monkeypatch.setattr(ray, "__version__", "2.62.0")
    with pytest.raises(toddle.InputError, match=r"this is 2\.62\.0"), cluster.private_start():
        pass


def test_a_cluster_that_wants_a_token_says_so(monkeypatch):
    ray = pytest.importorskip("ray")

    def refuse(*_, **__):
        raise ray.exceptions.AuthenticationError("No token.")

    monkeypatch.setattr(ray, "init", refuse)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(toddle.InputError, match=r"did not let .* get-auth-token"), cluster.connected(address, 1):
            pass


def test_a_mujoco_task_inside_another_is_filmed_without_a_window(monkeypatch):
    monkeypatch.setattr("toddle.engines.camera.has_display", lambda: False)
    for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with headless_opengl(SimpleNamespace(unwrapped=object())):
        assert os.environ["MUJOCO_GL"] == "egl"
    assert "MUJOCO_GL" not in os.environ


def test_the_pin_libraries_load_in_a_folder_of_their_own(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hardware, "_i2c", Path(".lgd-nfy0").touch)
    monkeypatch.setattr(hardware, "_pins", lambda *_: (Path(".lgd-nfy1").touch(), None))
    with hardware.pi_parts(Robot()):
        assert Path.cwd() == tmp_path and not list(tmp_path.iterdir())


def test_ray_refuses_episodes_that_depend_on_earlier_ones_before_it_connects(monkeypatch):
    monkeypatch.setattr("toddle.engines.ray.engine.connected", lambda *_: pytest.fail("it connected"))
    task = replace(resolve_task("CartPole-v1"), independence=Independence.NONE, independence_note="It remembers.")
    with pytest.raises(toddle.InputError, match="--ray"):
        open_engine(task, "gym", 1, ray="local")
