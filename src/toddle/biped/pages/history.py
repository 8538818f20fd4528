"""How the gait changed as it evolved: figures 11 and 12 of Shepherd (2021), replayed from a run's snapshots."""

from collections.abc import Callable

import numpy as np

from toddle.biped.pages.plots import servo_angles
from toddle.core.arrays import Arrays, Floats
from toddle.engines.trace import trace
from toddle.experiments.evolve.leaders import scaling_in
from toddle.policy.policy import Policy
from toddle.report.page import Plot, Section
from toddle.runs.store import Store
from toddle.tasks.task import Task

_MOMENTS = 6

Replay = Callable[[Arrays, int, Floats], tuple[str, Floats]]
"""Given a row of stored arrays and a genome of that generation, it gives a title and the servos' angles."""


def history_sections(store: Store, task: Task, champion: Policy, seed: int) -> list[Section]:
    """Every genome is replayed on the robot that `seed` gives."""
    snapshots, leaders = store.get("snapshots"), store.get("leaders")
    if not snapshots or not leaders or len(snapshots["generation"]) < 2:
        return []

    def replay(rows: Arrays, row: int, genome: Floats) -> tuple[str, Floats]:
        episode = trace(task, task.policy(champion.architecture, genome, scaling_in(rows, row, champion.scaling)), seed)
        last = episode.infos[-1]
        ending = "failed" if episode.failed else "fell" if last["fallen"] else f"{last['distance_mm']:z.0f} mm"
        return f"Generation {rows['generation'][row]:,}: {ending}", episode.observations[:, :4]

    return [Section("How the gait evolved", [_line(snapshots, replay), _selected(leaders, replay)])]


def line_of_best(snapshots: Arrays) -> tuple[int, int, int]:
    """The snapshot nearest mid-run, its best member, and the member of the last snapshot that is most like it."""
    generations, genomes = snapshots["generation"], snapshots["genomes"]
    middle = int(np.abs(generations[:-1] - generations[-1] / 2).argmin())
    best = int(np.where(np.isnan(snapshots["scores"][middle]), -np.inf, snapshots["scores"][middle]).argmax())
    return middle, best, int(np.nanargmin(np.linalg.norm(genomes[-1] - genomes[middle, best], axis=1)))


def _line(snapshots: Arrays, replay: Replay) -> Plot:
    middle, best, heir = line_of_best(snapshots)
    episodes = [
        replay(snapshots, row, snapshots["genomes"][row, member]) for row, member in ((middle, best), (-1, heir))
    ]
    caption = (
        "The best genotype at mid-run, and its line at the end: the member of the last population nearest to it "
        "in weights (the paper's figure 11). Titles give the true distance."
    )
    return servo_angles("biped-line", caption, episodes)


def _selected(leaders: Arrays, replay: Replay) -> Plot:
    rows = np.unique(np.linspace(0, len(leaders["generation"]) - 1, _MOMENTS).round().astype(int))
    caption = "The genotypes that the search selected, from first to last, each on one robot (the paper's figure 12)."
    return servo_angles("biped-selected", caption, [replay(leaders, row, leaders["genome"][row]) for row in rows])
