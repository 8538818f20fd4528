import toddle


def test_a_figure_resized_for_a_paper_keeps_its_whole_legend_and_its_width():
    figure = toddle.guess("CartPole-v1", samples=20, seed=0).figures()["ranked"]
    figure.set_size_inches(3.25, 2.5)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    assert len(axes.get_legend().get_texts()) == 3
    assert axes.get_legend().get_window_extent().x1 <= figure.bbox.x1
    assert axes.bbox.width > 0.7 * figure.bbox.width
