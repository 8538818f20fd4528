"""How a robot's page opens: whether it walks, then distance, falls, foot contacts and the film."""

from collections.abc import Sequence
from dataclasses import replace

from toddle.analysis.walking import Walking, metres
from toddle.analysis.wording import counted, percent
from toddle.report.page import Fact, Film, Page, Section


def led_by_walking(page: Page, walking: Walking, own: Sequence[Section], place: int) -> Page:
    facts = [
        Fact("Median distance", metres(walking.distance), f"its own height is {metres(walking.height)}"),
        Fact("Falls", percent(walking.fallen.mean()), f"of {counted(len(walking.fallen), 'fresh episode')}"),
    ]
    return led_by(page, walking.sentence, facts, own, place)


def led_by(page: Page, sentence: str, facts: Sequence[Fact], own: Sequence[Section], place: int = 0) -> Page:
    """The page with the robot's `own` sections at `place`. The champion's film moves to the end of them."""
    films = [part for part in page.parts() if isinstance(part, Film) and own][:1]
    usual = [replace(each, parts=[part for part in each.parts if part not in films]) for each in page.sections]
    own = [*own[:-1], *(replace(last, parts=[*last.parts, *films]) for last in own[-1:])]
    return replace(
        page,
        verdict=f"{sentence} {page.verdict}",
        facts=[*facts, *page.facts],
        sections=[*usual[:place], *own, *usual[place:]],
    )
