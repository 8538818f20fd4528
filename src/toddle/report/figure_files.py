"""The files in a run's figures/ folder. Each says that toddle drew it, so that a user's own there are never removed."""

from collections.abc import Collection
from pathlib import Path

from matplotlib.figure import Figure

from toddle.core.outputs import is_own_output, remove_output, renew_output
from toddle.report.drawing import picture
from toddle.report.page import Film, Plot

_PRINT_DPI = 300


def write_plot(plot: Plot, folder: Path) -> bytes:
    """Write the plot's PNG and PDF, and give the PNG. The figure is emptied, to free its memory."""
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
    """A film from an earlier report is there already."""
    if not (path := folder / f"{film.name}.gif").is_file() or path.read_bytes() != film.gif:
        renew_output(path, film.gif, "gif")


def remove_stale(folder: Path, names: Collection[str]) -> None:
    """Remove what toddle drew for earlier reports, but for the plots and films with these `names`."""
    others = [path for path in folder.iterdir() if path.stem not in names and path.is_file() and not path.is_symlink()]
    for path in filter(_drawn_by_toddle, others):
        remove_output(path)


def _creator(name: str) -> str:
    """It holds the name, so a copy under another name is the user's."""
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
