"""The registered tasks, described without making any."""

from typing import Any

import gymnasium

from toddle.tasks.resolve import find_twin


def registered_tasks() -> list[dict[str, Any]]:
    """Native tasks come first. Ids that exist only to say that they have moved are left out."""
    rows = [
        {
            "task": spec.id,
            "engine": "native" if find_twin(spec, {}) else "mujoco" if spec.namespace == "toddle" else "gym",
            "max_steps": spec.max_episode_steps,
            "threshold": spec.reward_threshold,
        }
        for spec in gymnasium.registry.values()
        if not getattr(spec.entry_point, "__name__", "").startswith("_raise")
    ]
    return sorted(rows, key=lambda row: (("native", "mujoco", "gym").index(str(row["engine"])), row["task"]))
