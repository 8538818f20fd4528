"""The tutorial's native tasks beside the same dynamics in JAX. Equal mean returns show that they are the same.

python -m benchmarks.own_tasks
"""

import os
from pathlib import Path

from benchmarks.guess import layer_sizes, toddle_rate
from benchmarks.table import figure, header, row

EXAMPLES = Path(__file__).parents[1] / "examples"


def main():
    os.environ["JAX_PLATFORMS"] = "cpu"
    from benchmarks.peers import jax_examples, jax_guessing

    columns = "Task", "Hidden", "toddle", "JAX", "Ratio", "Mean return, toddle", "Mean return, JAX"
    header("Users' own tasks: millions of live steps a second", *columns)
    for file, name in (("swing_up.py", "SwingUp"), ("quadrotor.py", "Quadrotor")):
        for hidden in ("none", "4,4"):
            ours, run = toddle_rate(f"{EXAMPLES / file}:{name}", hidden)
            case = getattr(jax_examples, name)(), layer_sizes(run), run.options["max_steps"]
            theirs, _ = jax_guessing.steps_per_second(*case, (4, 16, 64, 256, 1024))
            means = figure(run.summary["mean"]), figure(jax_guessing.mean_return(*case))
            row(name, hidden, figure(ours / 1e6), figure(theirs / 1e6), f"{figure(ours / theirs)}x", *means)


if __name__ == "__main__":
    main()
