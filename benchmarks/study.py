"""Studies: what repeats in step save, the oller2020 preset, and Ray beside the local engine.

python -m benchmarks.study [repeats] [oller] [ray]
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import toddle
from benchmarks.table import figure, header, row
from toddle.engines.ray.cluster import connected
from toddle.engines.registry import usable_cores

PAPER_GA = {"task": "CartPole-v1", "method": "microbial", "generations": 150, "episodes": 1, "final_episodes": 100}


def _command_seconds(*arguments: str) -> float:
    """Of a whole `toddle study` command, from start-up to the report."""
    with TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [sys.executable, "-m", "toddle", "study", *arguments, "--seed=0", "--quiet", f"--out={folder}/run"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began


def repeats() -> None:
    header("The paper's GA on CartPole-v1", "1,000 repeats", "Seconds", "Ratio")
    toddle.evolve(**PAPER_GA, quiet=True)
    began = time.perf_counter()
    for seed in range(20):
        toddle.evolve(**PAPER_GA, seed=seed, quiet=True)
    alone = (time.perf_counter() - began) * 50
    row("`toddle.evolve` in a loop, from 20 runs", figure(alone), 1)
    with TemporaryDirectory() as folder:
        file = Path(folder, "ga.toml")
        file.write_text(
            "seeds = 1000\n[options]\n" + "".join(f"{key} = {value!r}\n" for key, value in PAPER_GA.items())
        )
        seconds = _command_seconds(str(file))
    row("`toddle study`, with start-up and the report", figure(seconds), figure(alone / seconds))


def oller() -> None:
    header("oller2020", "Episodes", "Seconds, with start-up and the report")
    row("3,000,000", figure(_command_seconds("oller2020")))


def ray() -> None:
    """The cluster is up throughout, and each figure is the better of two turns."""
    header(f"Steps a second of search, on {usable_cores()} cores", "Job", "Local", "Ray", "Ratio")
    jobs = {
        "guess CartPole-v1, gym engine": (toddle.guess, "CartPole-v1", {"engine": "gym", "samples": 1000}),
        "guess LunarLander-v3": (toddle.guess, "LunarLander-v3", {"samples": 300, "episodes": 5}),
        "evolve LunarLander-v3": (toddle.evolve, "LunarLander-v3", {"budget_steps": 150_000}),
        "guess Pendulum-v1, native engine": (toddle.guess, "Pendulum-v1", {"hidden": (4, 4), "samples": 300_000}),
    }
    with connected("local", None):
        for name, (command, task, options) in jobs.items():
            rates = {None: 0.0, "local": 0.0}
            for address in [*rates] * 2:
                summary = command(task, **options, final_episodes=4, seed=0, quiet=True, ray=address).summary
                rates[address] = max(rates[address], summary["total_steps"] / summary["search_seconds"])
            row(name, *map(figure, rates.values()), f"{rates['local'] / rates[None]:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (repeats, oller, ray)}
    for name in sys.argv[1:] or parts:
        parts[name]()
