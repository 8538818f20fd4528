"""The biped's own sections: whether the champion really walks, on both legs, and how its gait evolved."""

import numpy as np

from toddle.analysis.wording import counted, number, percent
from toddle.biped.body import SONAR_BEAM_DEGREES
from toddle.biped.gait import Gait
from toddle.core.arrays import Arrays
from toddle.engines.trace import Trace, trace
from toddle.report import biped_plots as plots
from toddle.report.page import Note, Part, Section, Table
from toddle.report.subject import Subject, film_seed
from toddle.tasks.task import Task

CHEAT_MM = 50.0
"""How far the sonar must overstate a turned robot's distance. Leaning and noise account for less."""
CHEAT_SHARE = 0.25
LIMP = 0.5
"""The asymmetry at which one side does three times the other's work."""
_OTHER_PATHS = 7
_MOST_MOVES = 60
_MEASURES = {
    "distance_mm": "True distance forward (mm)",
    "sideways_mm": "True distance to the left (mm)",
    "heading_degrees": "Heading at the end (degrees to the left)",
    "sonar_gain_mm": "Fitness term: gain by sonar (mm)",
    "servo_changes": "Fitness term: servo changes",
    "tilt": "Fitness term: tilt, subtracted (m/s²)",
    "asymmetry": "Asymmetry of the servos' moves (0 to 1)",
}


def sections(subject: Subject) -> list[Section]:
    stored, spec = subject.store.get("champion") or {}, subject.store.record.task
    # A real robot has no true distance, and simulated gaits would not be its own.
    if spec is None or "metric:distance_mm" not in stored or not (played := ~np.isnan(stored["returns"])).any():
        return []
    metrics = {name: stored[f"metric:{name}"][played] for name in (*_MEASURES, "fallen")}
    walking: list[Part | None] = [
        _distance(metrics),
        _turning(metrics, paid_by_sonar=spec.name == "toddle/Biped-v0"),
        str(spec.details.get("description", "")),
        _measures(metrics),
        plots.sonar_against_truth(metrics),
    ]
    task, policy, episode = subject.task, subject.store.policy, subject.episode
    if not (task and policy and isinstance(episode, Trace)) or episode.failed:
        return [Section("Does it walk?", walking)]
    seed = film_seed(subject.seed)
    others = [trace(task, policy, seed + 1 + index) for index in range(_OTHER_PATHS)]
    gait = _replay(task, episode, seed)
    angles = plots.servo_angles(
        "biped-servos", "The champion's servos in the filmed episode.", [("", _angles(episode))]
    )
    return [
        Section("Does it walk?", [*walking, plots.paths([episode, *others])]),
        Section("On both legs?", [_legs(gait, metrics), plots.contacts(gait), angles]),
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
    return Note(f"This policy cheats by turning. {found} toddle/BipedWalk-v0 pays only for true distance.")


def _measures(metrics: Arrays) -> Table:
    rows = []
    for name, label in _MEASURES.items():
        low, median, high = (number(value, 3) for value in np.percentile(metrics[name], [10, 50, 90]).round(2))
        rows.append((label, median, f"{low} to {high}"))
    return Table(("On fresh episodes", "Median", "The middle 80%"), rows)


def _legs(gait: Gait, metrics: Arrays) -> Part:
    left, right = (percent(share) for share in gait.lifted.mean(axis=0))
    if np.isnan(gait.asymmetry):
        return Note("In the filmed episode neither foot leaves the floor: the robot slides or stands.")
    moves = float(np.median(metrics["asymmetry"]))
    found = (
        f"In the filmed episode the left foot is off the floor {left} of the time and the right {right}: "
        f"an asymmetry of {gait.asymmetry:.2f}, where 0 is even and 1 is one leg alone. "
        f"That of the servos' moves is {moves:.2f}."
    )
    if max(gait.asymmetry, moves) < LIMP:
        return found
    return Note(f"This gait is lopsided. {found} With --mirror, both legs do the same.")


def _replay(task: Task, episode: Trace, seed: int) -> Gait:
    """The episode again, for what happened within its moves."""
    with task.make_env() as env:
        env.reset(seed=seed)
        body, poses = env.get_wrapper_attr("body"), []
        for action in episode.actions[:_MOST_MOVES]:
            env.step(action)
            poses.append(body.poses[0])
        return Gait.of(body, np.concatenate(poses))


def _angles(episode: Trace) -> np.ndarray:
    return episode.observations[: _MOST_MOVES + 1, :4]
