"""The chaser and the ranger, exported, against the episodes that they play in simulation."""

import numpy as np
import pytest
from exported import compiled, module, session

import toddle
from toddle.biped import CHASER, RANGER
from toddle.biped.robot import Robot
from toddle.biped.rules.body import calibrated
from toddle.engines.rollout import roll_out
from toddle.tasks.resolve import resolve_task

WALK = """
#include "policy.h"
void walk(int count, const float *chips, const float *balls, float *degrees) {
    toddle_state state;
    toddle_reset(&state);
    for (int n = 0; n < count; n++) toddle_walk(&state, chips + 3 * n, balls + 4 * n, degrees + 4 * n);
}
"""


def played(path):
    policy = toddle.Policy.load(path)
    return roll_out(resolve_task(policy.task.name, max_steps=12), policy, 2)


@pytest.mark.parametrize(("name", "line"), [("chaser", "8: ball bearing"), ("ranger", "4: floor edge dip")])
def test_every_form_names_the_inputs(name, line, tmp_path):
    for file in ("policy.h", "policy.py"):
        assert line in toddle.write_export(name, tmp_path / file).read_text()
    assert line in session(name, tmp_path).get_modelmeta().custom_metadata_map["observation"]


def test_an_exported_chaser_sends_the_servos_where_the_simulated_one_did(tmp_path):
    (file := tmp_path / "robot.toml").write_text(Robot().toml())
    seen = played(CHASER).observations
    chips = (seen[:-1, 4:7] - calibrated(np.zeros(3), Robot().accelerometer)).astype(np.float32)
    balls, degrees = seen[:-1, 7:].copy(), np.zeros((len(chips), 4), np.float32)
    assert balls[:, 0].any()
    toddle.write_export("chaser", tmp_path / "policy.h", robot=file)
    compiled(tmp_path, WALK)("walk", len(chips), chips, balls, degrees)
    loaded = module("chaser", tmp_path, robot=file)
    assert degrees.tolist() == list(map(loaded.walk, chips, balls, strict=True)) == (90 + seen[1:, :4]).tolist()


def test_an_exported_ranger_judges_alike_and_drives_nothing(tmp_path):
    episode, loaded = played(RANGER), module("ranger", tmp_path)
    np.testing.assert_allclose(list(map(loaded.act, episode.observations[:-1])), episode.actions, rtol=1e-4)
    (file := tmp_path / "robot.toml").write_text(Robot().toml())
    with pytest.raises(toddle.InputError, match="walks or chases"):
        module("ranger", tmp_path, robot=file)
