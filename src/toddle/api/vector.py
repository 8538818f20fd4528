"""`toddle.make_vec` and `toddle.to_sb3`, which give a task to any learner."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from gymnasium.vector import AutoresetMode, VectorEnv
from pydantic import Field

from toddle.analysis.wording import one_line
from toddle.core.console import say, silenced
from toddle.core.errors import require
from toddle.core.limits import MAX_ENVS, MAX_STEPS
from toddle.core.validation import Count, parse
from toddle.core.wrapper_call import Wrappers
from toddle.experiments.options import Assignments, PlayOptions, Quiet, TakesWrappers, Workers
from toddle.tasks.resolve import resolve_task, text_notes
from toddle.vector.base import TaskVectorEnv
from toddle.vector.choose import open_vector

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv


class VectorOptions(TakesWrappers):
    num_envs: Annotated[Count, Field(ge=1, le=MAX_ENVS)]
    env_args: Assignments = PlayOptions.model_fields["env_args"]  # type: ignore[assignment]
    wrappers: Wrappers = PlayOptions.model_fields["wrappers"]  # type: ignore[assignment]
    max_steps: Annotated[Count, Field(ge=1, le=MAX_STEPS)] | None = None
    mask: bool = False
    engine: Literal["auto", "native", "gym"] = "auto"
    workers: Workers = None
    autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
    render_mode: str | None = None
    quiet: Quiet = False


def make_vec(task: Any, num_envs: int = 1, **options: Any) -> TaskVectorEnv:
    """Return `num_envs` copies of a task as a `gymnasium.vector.VectorEnv`, compiled if the task compiles.

    `task`, `env_args`, `wrappers`, `max_steps`, `mask`, `workers` and `quiet` are as in `toddle.evolve`. `engine` is
    "auto", "native" or "gym". `autoreset_mode` and `render_mode` are Gymnasium's, and only environment 0 is rendered.
    """
    chosen = parse(VectorOptions, {"num_envs": num_envs, **options})
    with silenced(chosen.quiet):
        found = resolve_task(task, chosen.env_args, chosen.max_steps, wrappers=chosen.wrappers, mask=chosen.mask)
        envs = open_vector(
            found, chosen.num_envs, chosen.engine, chosen.workers, chosen.autoreset_mode, chosen.render_mode
        )
        for note in found.notes:
            if note not in text_notes(envs.single_observation_space):  # Those are about toddle's own networks.
                say(note)
        if envs.engine_reason:
            say(f"{found.spec.label} runs on real environments. {one_line(envs.engine_reason)}")
    return envs


def to_sb3(envs: VectorEnv) -> VecEnv:
    """Return what `make_vec` made as a Stable-Baselines3 `VecEnv`, which also reports episodes as `Monitor` does.

    From then on, step only the result: environments in the default autoreset mode are switched to the same-step one.
    """
    require("stable_baselines3", "sb3")
    from toddle.vector.sb3 import SB3VecEnv

    return SB3VecEnv(envs)
