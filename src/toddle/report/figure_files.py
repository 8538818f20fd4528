"""The files in a run's figures/ folder. Each says that toddle drew it, so that a user's own there are never removed."""

import re
from collections.abc import Collection
from pathlib import Path

from matplotlib.figure import Figure

from toddle.core.files import replacing
from toddle.core.outputs import is_own_output, sealed
from toddle.report.drawing import picture
from toddle.report.page import Film, Plot

_PRINT_DPI = 300
_FIRST_RELEASE_NAME = re.compile(
    r"ranked(-grid)?|histogram|best-of-n|chance-to-solve|scores-by-guess|spread|weights|clusters|cluster-centres"
    r"|champion-(returns|actions)|learning-(curve|by-steps)|diversity|biped-(sonar|path|contacts|servos|line|selected)"
    r"|task-grid|(solving-heatmap|(scores|heatmap)(-by-metric-\d+)?|progress|solving|mean-curves|repeats)(-\d+)?"
)


def write_plot(plot: Plot, folder: Path) -> bytes:
    """Write the plot's PNG and PDF, and give the PNG. The figure is emptied, to free its memory."""
    figure = plot.figure
    # Laid out once here, it need not be drawn twice for each file.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    png = picture(figure, "png", creator=_creator(plot.name))
    write_bytes(folder / f"{plot.name}.png", png)
    _merge_rasters(figure)
    write_bytes(folder / f"{plot.name}.pdf", picture(figure, "pdf", _PRINT_DPI, _creator(plot.name)))
    figure.clear()
    return png


def write_film(film: Film, folder: Path) -> None:
    """A film from an earlier report is there already."""
    if not (path := folder / f"{film.name}.gif").is_file() or path.read_bytes() != film.gif:
        write_bytes(path, sealed(film.gif, "gif"))


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def remove_stale(folder: Path, names: Collection[str]) -> None:
    """Remove what toddle drew for earlier reports, but for the plots and films with these `names`."""
    others = [path for path in folder.iterdir() if path.stem not in names and path.is_file() and not path.is_symlink()]
    for path in list(filter(_is_own, others)):
        path.unlink(missing_ok=True)


def _creator(name: str) -> str:
    """It holds the name, so a copy under another name is the user's."""
    return f"toddle figure {name}."


def _is_own(path: Path) -> bool:
    if path.suffix == ".gif":
        return path.stem == "champion" and is_own_output(path)
    if path.suffix not in (".png", ".pdf"):
        return False
    data = path.read_bytes()
    if _creator(path.stem).encode(errors="replace") in data:
        return True
    # The first release wrote a PNG beside a PDF that, unlike Matplotlib's usual ones, has no date.
    twin = path.with_suffix(".pdf")
    pdf = twin.read_bytes() if _FIRST_RELEASE_NAME.fullmatch(path.stem) and twin.is_file() else b""
    return b"Matplotlib v" in data and b"/Creator (Matplotlib v" in pdf and b"/CreationDate" not in pdf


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
