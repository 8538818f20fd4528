"""The biped's own sections: whether the champion really walks, on both legs, and how its gait evolved."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.ticker import MultipleLocator

from toddle.analysis.scores import METRIC
from toddle.analysis.wording import counted, number, percent
from toddle.biped.pages.sight import led_by_sight
from toddle.biped.robot import SERVOS
from toddle.biped.rules import MOVE_DEGREES
from toddle.biped.rules.body import SONAR_BEAM_DEGREES
from toddle.biped.simulation.gait import LIFTED_MM, Footwork, Gait
from toddle.biped.stored import walking_of
from toddle.core.arrays import Arrays, Floats
from toddle.engines.rollout import Rollout, roll_out
from toddle.experiments.generations.history import scaling_in
from toddle.policy.policy import Policy
from toddle.report.drawing import BLUE, GREY, INK, ORANGE, WIDE, legend_above, new_axes, new_figure
from toddle.report.page import Note, Page, Part, Plot, Section, Table
from toddle.report.subject import Subject, film_seed
from toddle.robots.page import led_by_walking
from toddle.runs.store import Store
from toddle.tasks.task import Task

CHEAT_MM = 50.0
"""How far the sonar must overstate a turned robot's distance. Leaning and noise account for less."""
CHEAT_SHARE = 0.25
LIMP = 0.5
"""The asymmetry at which one side does three times the other's work."""
_PROGRESS_MM = 50.0
_ROLLOUTS = 8
_MOST_MOVES = 60
_LEADING_SECTIONS = ("Does it walk?", "On both legs?")
_MEASURES = {
    "distance_mm": "True distance forward (mm)",
    "sideways_mm": "True distance to the left (mm)",
    "heading_degrees": "Heading at the end (degrees to the left)",
    "sonar_gain_mm": "Gain by sonar (mm)",
    "servo_changes": "Servo changes",
    "tilt": "Tilt at the end (m/s²)",
    "asymmetry": "Asymmetry of the servos' moves (0 to 1)",
}
_MOMENTS = 6
_SIDES = (("left", BLUE), ("right", ORANGE))
"""The colours of the feet in the film."""
_ARROW_EVERY = 4


def extend_page(page: Page, subject: Subject) -> Page:
    """Return the page led by what the champion sees and whether it walks, with the history of its gait at the end."""
    spec, walking = subject.store.record.task, walking_of(subject.store)
    own = sections(subject) if spec and spec.identity.member.startswith("toddle/Biped") else []
    first = [section for section in own if walking and section.title in _LEADING_SECTIONS]
    page = led_by_sight(replace(page, sections=[*page.sections, *own[len(first) :]]), subject)
    # A search on the floor first says whether it was only a rehearsal.
    return led_by_walking(page, walking, first, int(subject.store.record.on_hardware)) if walking else page


def sections(subject: Subject) -> list[Section]:
    stored, spec = subject.store.get("champion") or {}, subject.store.record.task
    # A real robot has no true distance, and simulated gaits would not be its own.
    if spec is None or f"{METRIC}distance_mm" not in stored or not (played := ~np.isnan(stored["returns"])).any():
        return []
    metrics = {name: stored[METRIC + name][played] for name in (*_MEASURES, "fallen")}
    walking: list[Part | None] = [
        _distance(metrics),
        _turning(metrics, paid_by_sonar=spec.name == "toddle/Biped-v0") if METRIC + "measured" not in stored else None,
        str(spec.details.get("description", "")),
        _measures(metrics),
        sonar_against_truth(metrics),
    ]
    task, policy, episode = subject.task, subject.store.policy, subject.episode
    if not (task and policy and isinstance(episode, Rollout)) or episode.failed:
        return [Section("Does it walk?", walking)]
    if task.spec.details["robot"] != spec.details.get("robot"):
        changed = Note("The robot file has changed since this run. Any film shows the new body, and no gait is drawn.")
        return [Section("Does it walk?", [*walking, changed])]
    seed = film_seed(subject.seed)
    episodes = [episode, *(roll_out(task, policy, seed + index) for index in range(1, _ROLLOUTS))]
    gaits = [replay_gait(task, each, seed + index) for index, each in enumerate(episodes) if not each.failed]
    angles = servo_angles(
        "biped-servos", "The champion's servos in the filmed episode.", [("", episode.observations[:, :4])]
    )
    return [
        Section("Does it walk?", [*walking, paths(episodes)]),
        Section("On both legs?", [_legs(gaits, metrics), contacts(gaits[0]), angles]),
        *history_sections(subject.store, task, policy, seed),
    ]


def cheated(metrics: Arrays) -> np.ndarray:
    """Return the episodes whose sonar gain came from turning."""
    turned = np.abs(metrics["heading_degrees"]) > SONAR_BEAM_DEGREES / 2
    return turned & (metrics["sonar_gain_mm"] - metrics["distance_mm"] > CHEAT_MM) & (metrics["fallen"] == 0)


def _distance(metrics: Arrays) -> str:
    falls, episodes = int(metrics["fallen"].sum()), counted(len(metrics["fallen"]), "fresh episode")
    distance, gain = (np.median(metrics[name]) for name in ("distance_mm", "sonar_gain_mm"))
    return (
        f"In {episodes} the champion went a median of {distance:z.0f} mm forward, while its sonar gained "
        f"{gain:z.0f} mm. It fell in {f'{falls:,}' if falls else 'none'} of them."
    )


def _turning(metrics: Arrays, paid_by_sonar: bool) -> Part | None:
    if (share := cheated(metrics).mean()) < CHEAT_SHARE:
        return "It does not cheat the sonar by turning." if paid_by_sonar else None
    found = (
        f"In {percent(share)} of episodes it ends facing a nearer wall, "
        f"and the sonar overstates its distance by more than {CHEAT_MM:g} mm."
    )
    if not paid_by_sonar:
        return f"{found} This task pays for true distance, so that earns nothing."
    return Note(
        f"This policy cheats by turning. {found} toddle/BipedWalk-v0, and the floor's default, do not pay for it."
    )


def _measures(metrics: Arrays) -> Table:
    rows = []
    for name, label in _MEASURES.items():
        low, median, high = (number(value, 3) for value in np.percentile(metrics[name], [10, 50, 90]).round(2))
        rows.append((label, median, f"{low} to {high}"))
    return Table(("On fresh episodes", "Median", "The middle 80%"), rows)


def _legs(gaits: list[Gait], metrics: Arrays) -> Part:
    feet, episodes = Footwork.of(gaits), counted(len(gaits), "fresh episode")
    if np.isnan(feet.asymmetry):
        return Note(f"In {episodes} neither foot leaves the floor: the robot slides or stands.")
    left, right = map(percent, feet.lifted)
    found = (
        f"In {episodes} the left foot is off the floor {left} of the time and the right {right}: "
        f"an asymmetry of {feet.asymmetry:.2f}, where 0 is even and 1 is one leg alone."
    )
    if np.median(metrics["distance_mm"]) > _PROGRESS_MM:
        stepped = percent(float(np.clip(feet.stepped, 0, 1)))
        found += f" The feet make {stepped} of their way forward in the air, and the rest by rolling or sliding."
    if max(feet.asymmetry, float(np.median(metrics["asymmetry"]))) < LIMP:
        return found
    return Note(f"This gait is lopsided. {found} With --mirror, one network drives each leg in turn.")


def replay_gait(task: Task, episode: Rollout, seed: int) -> Gait:
    """Play the episode again, to learn what happened within its moves."""
    with task.make_env() as env:
        env.reset(seed=seed)
        body, poses = env.get_wrapper_attr("body"), []
        for action in episode.actions[:_MOST_MOVES]:
            env.step(action)
            poses.append(body.poses[0].copy())
    return Gait.of(body, np.concatenate(poses))


Replay = Callable[[Arrays, int, Floats], tuple[str, Floats]]
"""Given a row of stored arrays and a genome of that generation, it gives a title and the servos' angles."""


def history_sections(store: Store, task: Task, champion: Policy, seed: int) -> list[Section]:
    """Draw figures 11 and 12 of Shepherd (2021) from a run's snapshots, replayed on the robot that `seed` gives."""
    snapshots, leaders = store.get("snapshots"), store.get("leaders")
    if not snapshots or not leaders or len(snapshots["generation"]) < 2:
        return []

    def replay(rows: Arrays, row: int, genome: Floats) -> tuple[str, Floats]:
        episode = roll_out(
            task, task.policy(champion.architecture, genome, scaling_in(rows, row, champion.scaling)), seed
        )
        last = episode.infos[-1]
        ending = "failed" if episode.failed else "fell" if last["fallen"] else f"{last['distance_mm']:z.0f} mm"
        return f"Generation {rows['generation'][row]:,}: {ending}", episode.observations[:, :4]

    return [Section("How the gait evolved", [_line(snapshots, replay), _selected(leaders, replay)])]


def line_of_best(snapshots: Arrays) -> tuple[int, int, int]:
    """Return the snapshot nearest mid-run, its best member, and the member of the last snapshot most like it."""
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


def sonar_against_truth(metrics: Arrays) -> Plot:
    figure, axes = new_axes("True distance forward (mm)", "Gain by sonar (mm)")
    turned = np.abs(metrics["heading_degrees"])
    dots = axes.scatter(metrics["distance_mm"], metrics["sonar_gain_mm"], c=turned, s=14, vmin=0, vmax=90)
    axes.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1, label="an honest sonar")
    figure.colorbar(dots, label="Turned at the end (degrees)", extend="max")
    legend_above(axes)
    caption = "One dot a fresh episode. A dot far above the line gained by facing a nearer wall, not by walking."
    return Plot("biped-sonar", caption, figure)


def paths(episodes: Sequence[Rollout]) -> Plot:
    """Plot the episodes' paths from above. The first episode is drawn in full."""
    figure, axes = new_axes("Forward (mm)", "To the left (mm)")
    tracks = [
        np.array([[info[key] for key in ("distance_mm", "sideways_mm", "heading_degrees")] for info in episode.infos])
        for episode in episodes
    ]
    for index, track in enumerate(tracks[1:]):
        axes.plot(*track.T[:2], color=GREY, linewidth=0.7, alpha=0.6, label=None if index else "other episodes")
    axes.plot(*tracks[0].T[:2], color=BLUE, marker=".", label="the filmed episode")
    forward, left, heading = tracks[0][::-_ARROW_EVERY].T
    facing = np.cos(np.radians(heading)), np.sin(np.radians(heading))
    axes.quiver(forward, left, *facing, color=INK, width=0.004, scale=12, zorder=3)
    axes.margins(0.12)
    axes.set_aspect("equal", adjustable="datalim")
    legend_above(axes)
    caption = "The point between the ankles, from above, starting at (0, 0). Arrows show where the sonar faces."
    return Plot("biped-path", caption, figure)


def contacts(gait: Gait) -> Plot:
    figure = new_figure(WIDE)
    heights, bars = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    for foot, (side, colour) in enumerate(_SIDES):
        heights.plot(gait.seconds, gait.clearances_mm[:, foot].clip(0), color=colour, linewidth=1, label=f"{side} foot")
        bars.fill_between(gait.seconds, foot - 0.4, foot + 0.4, where=~gait.lifted[:, foot], color=colour, linewidth=0)
    heights.set(ylabel="Lowest corner (mm)", ylim=(0, None))
    bars.set(xlabel="Seconds", xlim=(0, gait.seconds[-1]), ylim=(1.6, -0.6))
    bars.set_yticks([0, 1], [f"{side} down" for side, _ in _SIDES])
    legend_above(heights)
    caption = (
        f"Each foot's height, and bars while it is within {LIFTED_MM:g} mm of the floor. "
        "Feet that step take turns to leave a gap; a foot that slides has one unbroken bar."
    )
    return Plot("biped-contacts", caption, figure)


def servo_angles(name: str, caption: str, episodes: Sequence[tuple[str, Floats]]) -> Plot:
    """Return a column for each titled episode, whose angles have shape (moves + 1, 4), and a row for each servo."""
    figure = new_figure(WIDE, 3.8)
    grid = figure.subplots(len(SERVOS), len(episodes), sharex=True, sharey=True, squeeze=False)
    widest = max(MOVE_DEGREES, *(np.abs(angles).max() for _, angles in episodes))
    for column, (title, angles) in zip(grid.T, episodes, strict=True):
        column[0].set_title(title, fontsize="small" if len(episodes) > 3 else None)
        for servo, axes in enumerate(column):
            axes.plot(angles[:, servo], drawstyle="steps-pre", color=_SIDES[servo // 2][1], linewidth=1.2)
    for axes, servo_name in zip(grid[:, 0], SERVOS, strict=True):
        axes.set(ylabel=servo_name.replace("_", " "), ylim=(-1.3 * widest, 1.3 * widest))
        axes.yaxis.set_major_locator(MultipleLocator(widest))
    grid[0, 0].locator_params("x", integer=True, nbins=max(2, 10 // len(episodes)))
    figure.supxlabel("Move", fontsize="medium")
    figure.supylabel("Degrees from home", fontsize="medium")
    return Plot(name, caption, figure)
