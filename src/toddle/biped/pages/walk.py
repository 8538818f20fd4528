"""The biped's own sections: whether the champion really walks, on both legs, and how its gait evolved."""

from dataclasses import replace

import numpy as np

from toddle.analysis.scores import METRIC
from toddle.analysis.wording import counted, number, percent
from toddle.biped.body import SONAR_BEAM_DEGREES
from toddle.biped.gait import Footwork, Gait
from toddle.biped.pages import plots
from toddle.biped.pages.history import history_sections
from toddle.biped.pages.sight import led_by_sight
from toddle.biped.walking import walking_of
from toddle.core.arrays import Arrays
from toddle.engines.trace import Trace, trace
from toddle.report.page import Note, Page, Part, Section, Table
from toddle.report.subject import Subject, film_seed
from toddle.robots.page import led_by_walking
from toddle.tasks.task import Task

CHEAT_MM = 50.0
"""How far the sonar must overstate a turned robot's distance. Leaning and noise account for less."""
CHEAT_SHARE = 0.25
LIMP = 0.5
"""The asymmetry at which one side does three times the other's work."""
_PROGRESS_MM = 50.0
_TRACED = 8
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
        plots.sonar_against_truth(metrics),
    ]
    task, policy, episode = subject.task, subject.store.policy, subject.episode
    if not (task and policy and isinstance(episode, Trace)) or episode.failed:
        return [Section("Does it walk?", walking)]
    if task.spec.details["robot"] != spec.details.get("robot"):
        changed = Note("The robot file has changed since this run. Any film shows the new body, and no gait is drawn.")
        return [Section("Does it walk?", [*walking, changed])]
    seed = film_seed(subject.seed)
    episodes = [episode, *(trace(task, policy, seed + index) for index in range(1, _TRACED))]
    gaits = [replay_gait(task, each, seed + index) for index, each in enumerate(episodes) if not each.failed]
    angles = plots.servo_angles(
        "biped-servos", "The champion's servos in the filmed episode.", [("", episode.observations[:, :4])]
    )
    return [
        Section("Does it walk?", [*walking, plots.paths(episodes)]),
        Section("On both legs?", [_legs(gaits, metrics), plots.contacts(gaits[0]), angles]),
        *history_sections(subject.store, task, policy, seed),
    ]


def cheated(metrics: Arrays) -> np.ndarray:
    """The episodes whose sonar gain came from turning."""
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


def replay_gait(task: Task, episode: Trace, seed: int) -> Gait:
    """The episode again, for what happened within its moves."""
    with task.make_env() as env:
        env.reset(seed=seed)
        body, poses = env.get_wrapper_attr("body"), []
        for action in episode.actions[:_MOST_MOVES]:
            env.step(action)
            poses.append(body.poses[0].copy())
    return Gait.of(body, np.concatenate(poses))
