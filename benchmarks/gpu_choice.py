"""Where the cuda engine starts to win, start-up and compilation included, and what `auto` picks there.

python -m benchmarks.gpu_choice
"""

import subprocess
import sys
import time

from benchmarks.table import figure, header, row
from toddle.engines.base import Workload
from toddle.engines.compiled.base import worst_cost
from toddle.engines.compiled.cuda import CudaEngine
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task

WORKERS = 2
CASES = [("CartPole-v0", (), 10_000), ("CartPole-v0", (), 3_000_000), ("CartPole-v1", (64, 64), 200_000)]
CASES += [("Pendulum-v1", (4, 4), 1_000_000), ("Acrobot-v1", (), 500_000), ("Pendulum-v1", (64, 64), 100_000)]


def seconds(name, hidden, samples, engine):
    call = (
        f"toddle.guess({name!r}, hidden={hidden}, samples={samples}, engine={engine!r}, workers={WORKERS}, quiet=True)"
    )
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", f"import toddle; {call}"], check=True)
    return time.perf_counter() - began


def main():
    seconds("CartPole-v0", (), 1, "native")  # compiles the scheduler
    header(
        f"Whole processes, in seconds, with {WORKERS} workers",
        "Task",
        "Hidden",
        "Samples",
        "Cost",
        "native",
        "cuda",
        "auto",
    )
    for name, hidden, samples in CASES:
        task = resolve_task(name)
        network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size, hidden=hidden)
        workload = Workload(network, 20 * samples)
        times = [figure(seconds(name, hidden, samples, engine)) for engine in ("native", "cuda")]
        pick = "cuda" if CudaEngine.suits(task, WORKERS, workload) else "native"
        row(name, hidden or "none", f"{samples:,}", f"{worst_cost(task, *workload):.1e}", *times, pick)


if __name__ == "__main__":
    main()
