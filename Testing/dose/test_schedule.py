import pytest
from hypothesis import given
from hypothesis import strategies as st

from igrt.dose.schedule import compute_weights, number_fractions


@pytest.mark.parametrize(
    ("dates", "fraction_count", "expected"),
    [
        (["2026-01-08", "2026-01-09", "2026-01-12"], 35, [1, 2, 3]),
        (["2026-01-05", "2026-01-12", "2026-01-19"], 35, [1, 6, 11]),
        (["2026-01-05", "2026-01-12", "2026-01-19"], 3, [1, 2, 3]),
        (["2026-01-05 09:00", "2026-01-05 09:20", "2026-01-05 16:00"], None, [1, 1, 2]),
        (["2026-01-05", "2026-01-05"], 30, [1, 2]),
        (["", ""], 30, [1, 2]),
        (["2026-01-05"], 30, [1]),
    ],
)
def test_number_fractions(dates, fraction_count, expected):
    assert number_fractions(dates, fraction_count) == expected


@given(st.sets(st.integers(1, 35), min_size=1).map(sorted))
def test_weights_cover_each_fraction_once(numbers):
    delivered, projected = compute_weights(numbers, 35)
    assert (delivered.sum(), projected.sum()) == pytest.approx((numbers[-1] / 35, 1))


def test_unscanned_fractions_are_interpolated():
    delivered, projected = compute_weights([1, 5], 10)
    assert [*delivered, *projected] == pytest.approx([0.25, 0.25, 0.25, 0.75])
