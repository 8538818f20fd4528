import pytest

from toddle.analysis.wording import beside, number, percent, with_interval


@pytest.mark.parametrize(
    ("fraction", "text"),
    [
        (0, "0%"),
        (1, "100%"),
        (0.5, "50%"),
        (0.0321, "3.2%"),
        (2e-7, "0.000020%"),
        (0.996, "99.6%"),
        (0.99997, "99.997%"),
    ],
)
def test_a_percentage_never_rounds_to_all_or_nothing(fraction, text):
    assert percent(fraction) == text


def test_numbers_that_are_compared_look_as_different_as_they_are():
    assert [beside(9.8108, 9.8112), beside(474.96, 475), beside(9.8108, 3), beside(9.8108, 9.8108, None)] == [
        *("9.8108", "474.96", "9.811", "9.811")
    ]
    assert with_interval(500, 499.996, 500.004) == "500 (499.996 to 500.004)"


def test_numbers():
    values = (-0.0, 199.84, -12345.6, 3e15, None, float("nan"))
    assert [number(value) for value in values] == ["0", "199.8", "-12,346", "3e+15", "unknown", "unknown"]
