"""Studies: what repeats in step save, forecasts, the oller2020 preset, and Ray beside the local engine.

python -m benchmarks.study [repeats] [forecasts] [oller] [ray]
"""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import toddle
from benchmarks.table import figure, header, row
from toddle.engines.ray.cluster import connected
from toddle.engines.shares import usable_cores

PAPER_GA = {"task": "CartPole-v1", "method": "microbial", "generations": 150, "episodes": 1, "final_episodes": 100}

FORECAST_STUDIES = {
    "Acrobot, CMA-ES, a budget of steps": {
        "seeds": 12,
        "options": {"task": "Acrobot-v1", "budget_steps": 6_000_000},
        "vary": {"hidden": [[], [8]]},
    },
    "CartPole, three methods, a budget of steps": {
        "seeds": 20,
        "options": {"task": "CartPole-v1", "budget_steps": 1_000_000, "hidden": 4},
        "vary": {"method": ["es", "ars", "hill-climb"]},
    },
    "Pendulum, a budget of episodes": {"seeds": 8, "options": {"task": "Pendulum-v1", "budget": 60_000}},
    "MountainCar, microbial, generations": {
        "seeds": 60,
        "options": {"task": "MountainCar-v0", "method": "microbial", "generations": 600},
    },
    "MountainCarContinuous, tuned, with the report": {
        "seeds": 6,
        "options": {"task": "MountainCarContinuous-v0", "budget": 1500, "report": True},
        "variant": [{"method": "es", "tune": {"hidden": [2, 8]}}],
    },
    "Acrobot, guessing": {
        "command": "guess",
        "seeds": 3,
        "options": {"task": "Acrobot-v1", "samples": 8000},
        "vary": {"prior": ["normal", "uniform"]},
    },
    "CartPole on the gym engine, a budget of steps": {
        "seeds": 3,
        "options": {"task": "CartPole-v1", "engine": "gym", "budget_steps": 150_000, "final_episodes": 10},
    },
    "LunarLander, a budget of steps": {
        "seeds": 2,
        "options": {"task": "LunarLander-v3", "budget_steps": 50_000, "final_episodes": 10, "threshold": 1e3},
    },
    "FrozenLake, guessing": {
        "command": "guess",
        "seeds": 4,
        "options": {"task": "FrozenLake-v1", "samples": 40_000, "threshold": 0.5},
    },
    "InvertedPendulum, a budget of steps": {
        "seeds": 3,
        "options": {"task": "InvertedPendulum-v5", "budget_steps": 5_000_000, "final_episodes": 5, "max_steps": 200},
    },
}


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


def _forecast_or_seconds(file: dict, dry_run: bool) -> list[float]:
    with TemporaryDirectory() as folder:
        options = {"seed": 0, "quiet": True, "out": f"{folder}/run", "report": file["options"].get("report", False)}
        if dry_run:
            return toddle.plan_study(file, **options)["seconds"]
        began = time.perf_counter()
        toddle.study(file, **options)
        return [time.perf_counter() - began]


def forecasts() -> None:
    """Each forecast and each study has a new process, in which nothing has been compiled."""
    header("Forecasts", "Study", "Least", "Most", "Seconds taken", "The further end is off by a factor of")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["toddle.api.study"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, file in FORECAST_STUDIES.items():
            (least, most), (taken,) = pool.map(_forecast_or_seconds, [file, file], [True, False])
            row(name, *map(figure, (least, most, taken)), f"{max(taken / least, most / taken):.2f}")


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
    parts = {part.__name__: part for part in (repeats, forecasts, oller, ray)}
    for name in sys.argv[1:] or parts:
        parts[name]()
