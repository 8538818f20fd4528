"""The sections on a robot that was given as an MJCF or URDF file: how far it goes, and what touches the floor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toddle.analysis.scores import METRIC
from toddle.analysis.wording import counted, percent
from toddle.core.arrays import Arrays
from toddle.engines.rollout import Rollout
from toddle.report.drawing import BLUE, GREY, RED, WIDE, legend_above, new_axes
from toddle.report.page import Code, Fact, Film, Note, Page, Part, Plot, Section
from toddle.report.subject import Subject, film_seed
from toddle.robots.walking import RobotDetails, Walking, metres
from toddle.tasks.task import Task

_MOST_BODIES = 16


def extend_page(page: Page, subject: Subject) -> Page:
    spec, walking, stored = subject.store.record.task, Walking.of(subject.store), subject.store.get("champion")
    if not (spec and walking and stored and (details := RobotDetails.of(spec))):
        return page
    parts: list[Part | None] = [_saturation(stored), _endings(walking, stored)]
    if subject.task and subject.task.spec.fingerprint != spec.fingerprint:
        parts.append(Note("The robot's files have changed since this run. The contacts and film show the new robot."))
    if subject.task and isinstance(subject.episode, Rollout) and not subject.episode.failed:
        parts.append(_contacts(_touching(subject.task, subject.episode, film_seed(subject.seed)), details.control_hz))
    described = Section("The task", [Code(str(spec.details.get("description", "")))])
    page = replace(page, sections=[*page.sections, described])
    return led_by_walking(page, walking, [Section("Does it walk?", parts)])


def led_by_walking(page: Page, walking: Walking, own: Sequence[Section], place: int = 0) -> Page:
    """Return the page with an opening that says whether the robot walks, how far, and how often it falls."""
    facts = [
        Fact("Median distance", metres(walking.distance), f"its own height is {metres(walking.height)}"),
        Fact("Falls", percent(walking.fallen.mean()), f"of {counted(len(walking.fallen), 'fresh episode')}"),
    ]
    return led_by(page, walking.sentence, facts, own, place)


def led_by(page: Page, sentence: str, facts: Sequence[Fact], own: Sequence[Section], place: int = 0) -> Page:
    """Return the page with the robot's `own` sections at `place`. The champion's film moves to the end of them."""
    films = [part for part in page.parts() if isinstance(part, Film) and own][:1]
    usual = [replace(each, parts=[part for part in each.parts if part not in films]) for each in page.sections]
    own = [*own[:-1], *(replace(last, parts=[*last.parts, *films]) for last in own[-1:])]
    return replace(
        page,
        verdict=f"{sentence} {page.verdict}",
        facts=[*facts, *page.facts],
        sections=[*usual[:place], *own, *usual[place:]],
    )


def _saturation(stored: Arrays) -> str | None:
    if not (played := ~np.isnan(stored["returns"])).any():
        return None
    share = percent(stored[f"{METRIC}saturated"][played].mean())
    return f"On average, a motor is at the limit of its force {share} of the time."


def _endings(walking: Walking, stored: Arrays) -> Plot:
    figure, axes = new_axes("Forward (m)", "To the left (m)", WIDE, 2.4)
    sideways = stored[f"{METRIC}sideways_m"]
    for chosen, marker, colour, label in (
        (~walking.fallen, "o", BLUE, "upright"),
        (walking.fallen, "x", RED, "fallen"),
    ):
        if chosen.any():
            axes.plot(walking.distances[chosen], sideways[chosen], marker, color=colour, markersize=4, label=label)
    axes.plot(0, 0, "s", color=GREY, label="start")
    axes.axvline(walking.height, color=GREY, linestyle="--", linewidth=1, label="its own height")
    legend_above(axes, 4)
    return Plot("robot-distances", "Where each fresh episode ended, seen from above.", figure)


def _touching(task: Task, episode: Rollout, seed: int) -> list[set[str]]:
    """Play the episode again, and return the bodies that touch the ground after each step."""
    with task.make_env() as env:
        env.reset(seed=seed)
        touching = []
        for action in episode.actions:
            env.step(action)
            touching.append(env.get_wrapper_attr("bodies_on_ground")())
    return touching


def _contacts(touching: list[set[str]], control_hz: float) -> Plot | None:
    if not (bodies := sorted(set().union(*touching))[:_MOST_BODIES]):
        return None
    figure, axes = new_axes("Seconds", "", WIDE, 1.1 + 0.3 * len(bodies))
    down = np.array([[body in step for step in touching] for body in bodies])
    for row, steps in enumerate(down):
        edges = np.flatnonzero(np.diff(steps, prepend=False, append=False)).reshape(-1, 2) / control_hz
        axes.broken_barh([(start, end - start) for start, end in edges], (row - 0.35, 0.7), color=BLUE, linewidth=0)
    labels = [f"{body:.30} ({percent(share)})" for body, share in zip(bodies, down.mean(axis=1), strict=True)]
    axes.set_yticks(range(len(bodies)), labels, parse_math=False)
    axes.set(xlim=(0, len(touching) / control_hz), ylim=(len(bodies) - 0.4, -0.6))
    caption = (
        "Bars show when each body touches the ground in the filmed episode, with its share of the time. "
        "Feet that step leave regular gaps; a wheel, or a foot that slides, has one long bar."
    )
    return Plot("robot-contacts", caption, figure)
