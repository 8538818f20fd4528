"""A kernel as NVIDIA's compiler makes it. That needs no GPU, but a process that has not chosen the simulator."""

from types import SimpleNamespace
from unittest.mock import patch

from toddle.engines.compiled.episode import Variant
from toddle.policy.architecture import Architecture
from toddle.tasks.dynamics import native_dynamics
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment


def write_ptx(capability, source, hidden=()):
    from numba import cuda, float32, int64, uint64

    from toddle.engines.compiled import kernels

    task, table = resolve_task(source, max_steps=200), float32[:, ::1]
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size, hidden=hidden)
    dynamics = native_dynamics(task.native) if task.native else trace_environment(task, task.make_env(), {}).dynamics
    kernel = kernels.compile_kernel(task, dynamics, Variant(network, scaled=False, moments=False)).play
    signature = table, table, uint64[::1], int64, table, int64[::1], float32[:, :, ::1]
    with patch("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=capability)):
        return cuda.compile_ptx(kernel.py_func, signature, cc=capability, fastmath=True)[0]
