import pytest

from toddle.report import drawing


def size_of(label):
    figure, axes = drawing.new_axes(label, "Return")
    assert b"/CIDFontType2" in drawing.picture(figure, "pdf")  # an embedded TrueType font
    return tuple(axes.xaxis.label.get_window_extent().size)


@pytest.mark.filterwarnings("error")  # A character that no font has gives a warning.
def test_the_quick_font_sets_text_like_the_whole_one_even_beyond_its_characters():
    label = "Score, 0 to 100% (Größe λ)"
    with drawing.style():
        whole = size_of(label)
        with drawing.quick_font():
            assert size_of(label) == pytest.approx(whole, abs=2)
