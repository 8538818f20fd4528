"""The figures' font: the commonest characters of Matplotlib's DejaVu Sans, with the whole of that behind them.

For each PDF, Matplotlib cuts a font down to the characters used. From 6,000 glyphs that takes longer than the drawing.
"""

import atexit
import shutil
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import matplotlib as mpl
from fontTools import subset
from matplotlib.font_manager import fontManager

FAMILY = "DejaVu Sans Basic"
_CHARACTERS = [*range(0x20, 0x7F), *map(ord, "−–…×±°µ")]
_NAMES = {1: FAMILY, 2: "Regular"}
"""The family and the style, by their numbers in a font's table of names."""


@cache
def load_font() -> None:
    """Make `FAMILY` known to Matplotlib, for as long as this process lasts."""
    options = subset.Options(legacy_kern=True, glyph_names=True, notdef_outline=True)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=_CHARACTERS)
    folder = mkdtemp(prefix="toddle-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with subset.load_font(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options) as font:
        subsetter.subset(font)
        for record in font["name"].names:
            record.string = _NAMES.get(record.nameID, record.string)
        font.save(path := Path(folder, "font.ttf"))
    fontManager.addfont(path)
