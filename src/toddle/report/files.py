"""A page's files: one self-contained HTML file, and its figures.

Each figure's file says that toddle drew it, so that a user's own files beside it are never removed.
"""

from base64 import b64encode
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from toddle.core.outputs import is_own_output, remove_output, renew_output
from toddle.report.drawing import WIDTH, picture
from toddle.report.page import Film, Page, Part, Plot

_PRINT_DPI = 300


def render(page: Page, pictures: Mapping[str, bytes]) -> str:
    """Return the page as HTML. `pictures` holds each plot's PNG, by name."""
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
    """Group the parts into runs that are all pictures, or have none."""
    runs = groupby(filter(None, parts), lambda part: isinstance(part, Plot | Film))
    return [(are_pictures, list(run)) for are_pictures, run in runs]


def write_plot(plot: Plot, folder: Path) -> bytes:
    """Write the plot's PNG and PDF, and return the PNG. The figure is emptied, to free its memory."""
    figure = plot.figure
    # Laid out once here, it need not be drawn twice for each file.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    png = picture(figure, "png", creator=_creator(plot.name))
    renew_output(folder / f"{plot.name}.png", png, "png")
    _merge_rasters(figure)
    renew_output(folder / f"{plot.name}.pdf", picture(figure, "pdf", _PRINT_DPI, _creator(plot.name)), "pdf")
    figure.clear()
    return png


def write_film(film: Film, folder: Path) -> None:
    """Write the film, unless it is there already from an earlier report."""
    if not (path := folder / f"{film.name}.gif").is_file() or path.read_bytes() != film.gif:
        renew_output(path, film.gif, "gif")


def remove_stale(folder: Path, names: Collection[str]) -> None:
    """Remove what toddle drew for earlier reports, but for the plots and films with these `names`."""
    others = [path for path in folder.iterdir() if path.stem not in names and path.is_file() and not path.is_symlink()]
    for path in filter(_drawn_by_toddle, others):
        remove_output(path)


def _creator(name: str) -> str:
    """Return the mark in a figure's file. It holds the figure's name, so a copy under another name is the user's."""
    return f"toddle figure {name}."


def _drawn_by_toddle(path: Path) -> bool:
    if path.suffix == ".gif":
        return path.stem == "champion" and is_own_output(path)
    return path.suffix in (".png", ".pdf") and _creator(path.stem).encode(errors="replace") in path.read_bytes()


def _merge_rasters(figure: Figure) -> None:
    """Draw all the panels' rasterized artists as one picture, beneath the rest.

    For each run of them, Matplotlib holds a bitmap of the whole figure until the PDF is closed.
    """
    if len(figure.axes) < 2:
        return
    for axes in figure.axes:
        rasters = [artist for artist in axes.get_children() if artist.get_rasterized()]
        for artist in sorted(rasters, key=lambda artist: artist.get_zorder()):
            artist.remove()
            figure.add_artist(artist).set_zorder(-1)
            axes.patch.set_visible(False)
