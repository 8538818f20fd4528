"""A page as one self-contained HTML file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from toddle.report.drawing import WIDTH
from toddle.report.page import Film, Page, Part, Plot


def render(page: Page, pictures: Mapping[str, bytes]) -> str:
    """`pictures` holds each plot's PNG, by name."""
    templates = Environment(
        loader=PackageLoader("toddle.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

    def source(part: Plot | Film) -> str:
        kind, data = ("gif", part.gif) if isinstance(part, Film) else ("png", pictures[part.name])
        return f"data:image/{kind};base64,{b64encode(data).decode()}"

    return templates.get_template("page.html.jinja").render(
        page=page,
        source=source,
        runs_of=_runs_of,
        kind=lambda part: type(part).__name__,
        wide=lambda part: isinstance(part, Plot) and part.figure.get_figwidth() > 1.4 * WIDTH,
    )


def _runs_of(parts: Sequence[Part | None]) -> list[tuple[bool, list[Part]]]:
    """Consecutive pictures together, and whatever lies between them together."""
    return [
        (pictures, list(run)) for pictures, run in groupby(filter(None, parts), lambda p: isinstance(p, Plot | Film))
    ]
