"""Letting MuJoCo's solver converge while its steps are compared with compiled ones."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import gymnasium
import mujoco

from toddle.tracing.objects.copies import reachable


@contextmanager
def converging(env: gymnasium.Env) -> Iterator[None]:
    """For a while the environment's models use Newton's method, as the compiled physics does.

    All of MuJoCo's solvers seek the same forces, but Humanoid's, which is PGS, stops several per cent short of them in
    about 1 step of 100 while it stands. Whether that matters is for the comparison of returns, with the model's own.
    """
    with ExitStack() as undo:
        for model in reachable(env).values():
            if isinstance(model, mujoco.MjModel):
                undo.callback(setattr, model.opt, "solver", model.opt.solver)
                model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        yield
