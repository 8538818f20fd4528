"""The look that all figures share. They are plain Matplotlib objects, made without pyplot."""

import atexit
import shutil
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import matplotlib as mpl
import numpy as np
from fontTools import subset
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from toddle.analysis.wording import exactly
from toddle.core.arrays import Floats

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW = COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00"),
    *("#cc79a7", "#56b4e9", "#f0e442"),
)
INK, GREY = "#222222", "#8a8a8a"
WIDTH, HEIGHT = 5.4, 3.4
WIDE = 2 * WIDTH
"""The width, in inches, of a figure that takes a whole row of the page."""
DPI = 130
_OUR_LEGEND = "legend-above"

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "axes.formatter.use_mathtext": False,
    "axes.titlesize": "medium",
    "figure.dpi": DPI,
    "font.size": 10,
    "legend.fontsize": "small",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Many journals refuse the default, Type 3.
    "savefig.bbox": None,
    "savefig.dpi": "figure",
    "text.parse_math": False,  # A "$" in a user's label stays text.
    "text.usetex": False,
}
_FAMILY = "DejaVu Sans Basic"
_CHARACTERS = [*range(0x20, 0x7F), *map(ord, "−–…×±°µ")]
_FONT_NAMES = {1: _FAMILY, 2: "Regular"}
"""The family and the style, by their numbers in a font's table of names."""


class Chart(Figure):
    """A figure that shows itself in a notebook although pyplot never heard of it."""

    def _repr_png_(self) -> bytes:
        return picture(self, "png")

    def set_size_inches(self, *args: Any, **kwargs: Any) -> None:
        """Give legends fewer columns where they would not fit, as in a column of a paper."""
        before = self.get_size_inches()
        super().set_size_inches(*args, **kwargs)
        if np.allclose(before, self.get_size_inches()):  # Saving a PDF sets the same size several times.
            return
        for axes in self.axes:
            if (legend := axes.get_legend()) and legend.get_gid() == _OUR_LEGEND:
                legend.set_in_layout(False)  # Otherwise it squeezes the axes that it is measured against.
                self.draw_without_rendering()
                legend.set_in_layout(True)
                with style():
                    _narrow_legend(axes, len(legend.get_texts()))


def _narrow_legend(axes: Axes, columns: int) -> None:
    while columns > 1 and (legend := axes.get_legend()) and legend.get_window_extent().width > axes.bbox.width:
        columns -= 1
        legend_above(axes, columns)


def style() -> AbstractContextManager[None]:
    """Apply toddle's style, in which pages are built. Afterwards Matplotlib's settings are as they were."""
    return mpl.rc_context(_STYLE)


def quick_font() -> AbstractContextManager[None]:
    """Use a smaller font in figures that are written at once. It replaces Matplotlib's default, but not a user's."""
    if mpl.rcParams["font.family"] != ["sans-serif"] or mpl.rcParams["font.sans-serif"][0] != "DejaVu Sans":
        return nullcontext()
    _load_font()
    return mpl.rc_context({"font.family": [_FAMILY, "sans-serif"]})


def new_figure(width: float = WIDTH, height: float = HEIGHT) -> Figure:
    figure = Chart(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def new_axes(xlabel: str, ylabel: str, width: float = WIDTH, height: float = HEIGHT) -> tuple[Figure, Axes]:
    figure = new_figure(width, height)
    return figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel)


def log_scale(axes: Axes, which: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers at its powers of ten."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(LogLocator(numticks=7))
    axis.set_major_formatter(FuncFormatter(_short_count))
    axis.set_minor_locator(NullLocator())


def count_axis(axes: Axes, ticks: int = 5) -> None:
    """Tick the x axis at whole numbers, written short, as in 20k."""
    axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _short_count(value: float, _: int) -> str:
    units = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
    return next((f"{value / unit:g}{letter}" for unit, letter in units if value >= unit), f"{value:g}")


def dots(axes: Axes, x: Any, y: Any, colour: str, size: Any, **style: Any) -> None:
    axes.plot(x, y, ".", color=colour, markersize=size, markeredgewidth=0, **style)


def mark_threshold(axes: Axes, threshold: float | None, which: str = "y") -> None:
    """Draw the threshold, if there is one, as a value on the "x" or "y" axis."""
    if threshold is not None:
        line = axes.axvline if which == "x" else axes.axhline
        line(threshold, color=RED, linestyle="--", linewidth=1, label=f"threshold, {exactly(threshold)}")


def legend_above(axes: Axes, columns: int = 3) -> None:
    """Put the legend where it hides no data. Looking for a free spot among many points is also slow."""
    if axes.get_legend_handles_labels()[0]:
        legend = axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0, columnspacing=1.2)
        legend.set_gid(_OUR_LEGEND)
        for line in legend.get_lines():  # The dots of a crowd are too faint to stand alone.
            line.set(alpha=1, markersize=6)


def bin_edges(low: float, high: float, bins: int) -> Floats:
    """Return the edges of equal bins from `low` to `high`, or around them if the two are all but equal."""
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        margin = max(0.05 * abs(low), 0.5)
        return np.linspace(low - margin, high + margin, 2 * (bins // 2 + 1))
    return np.linspace(low, high, bins + 1)


def picture(figure: Figure, format: str, dpi: int = DPI, creator: str = "toddle") -> bytes:
    """Return the figure as a "png" or "pdf" file. It holds no date, so the same data gives the same bytes."""
    file = BytesIO()
    metadata = {"Creator": creator, "CreationDate": None} if format == "pdf" else {"Software": creator}
    figure.savefig(file, format=format, dpi=dpi, metadata=metadata)
    return file.getvalue()


@cache
def _load_font() -> None:
    """Give Matplotlib a font of the commonest characters of its DejaVu Sans, for as long as this process lasts.

    For each PDF, Matplotlib cuts a font down to the characters used. From 6,000 glyphs that is slower than the drawing.
    """
    options = subset.Options(legacy_kern=True, glyph_names=True, notdef_outline=True)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=_CHARACTERS)
    folder = mkdtemp(prefix="toddle-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with subset.load_font(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options) as font:
        subsetter.subset(font)
        for record in font["name"].names:
            record.string = _FONT_NAMES.get(record.nameID, record.string)
        font.save(path := Path(folder, "font.ttf"))
    fontManager.addfont(path)
