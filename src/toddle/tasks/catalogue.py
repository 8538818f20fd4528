"""The registered tasks, described without making any."""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from toddle.core.kinds import is_own_id
from toddle.tasks.resolve import find_twin

TRACED = (
    *("Blackjack-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1", "CliffWalkingSlippery-v1"),
    *("InvertedPendulum-v5", "InvertedDoublePendulum-v5", "Reacher-v5", "Swimmer-v5", "Hopper-v5", "Walker2d-v5"),
    *("HalfCheetah-v5", "Ant-v5", "Humanoid-v5"),
)
"""The ids that are known to compile. Only trying can tell of the others, which would take too long for a list."""


def _engine(spec: EnvSpec) -> str:
    return "native" if spec.id in TRACED or is_own_id(spec.id) or find_twin(spec, {}) else "gym"


def registered_tasks() -> list[dict[str, Any]]:
    """Return a row for each id, native tasks first. Ids that exist only to say that they have moved are left out."""
    rows = [
        {
            "task": spec.id,
            "engine": _engine(spec),
            "max_steps": spec.max_episode_steps,
            "threshold": spec.reward_threshold,
        }
        for spec in gymnasium.registry.values()
        if not getattr(spec.entry_point, "__name__", "").startswith("_raise")
    ]
    return sorted(rows, key=lambda row: (row["engine"] != "native", row["task"]))
