from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hlo_viz.prose import counted, distinct, exact, listed, number

FLOATS = (np.float16, np.float32, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)


def elements(dtype):
    """Any finite value of a type, from its bits, and values that lie just beside a whole number."""
    size = np.dtype(dtype).itemsize
    bits = st.integers(0, 256**size - 1).map(lambda each: np.array(each, f"u{size}").view(dtype)[()])
    near = st.builds(lambda whole, side: np.nextafter(dtype(whole), dtype(side)), *[st.integers(-200, 200)] * 2)
    return (bits | near).filter(np.isfinite)


ELEMENTS = st.sampled_from(FLOATS).flatmap(elements)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.True_, "true"), (ml_dtypes.int4(-3), "-3"), (np.float32(41), "41"), (ml_dtypes.bfloat16(0.5), "0.5"),
        (1 / 3, "≈0.333"), (1.0001, "1.0001"), (1234.5678, "≈1234.6"), (2.5e-7, "2.5e-7"), (3e10, "3e10"),
        (-np.inf, "-inf"), (np.nan, "NaN"), (np.float32(0.99999994), "0.99999994"), (np.float32(12.96), "12.96"),
        (np.float32(0.1), "0.1"), (ml_dtypes.float8_e4m3fn(0.9375), "0.9375"), (-0.0, "-0"), (1234567.0, "1234567"),
        (np.complex64(0.1 - 2j), "0.1-2j"), (1 / 3 + 1j, "≈0.333+1j"), (np.float32(2**24), "≈1.68e7"),
    ],
)  # fmt: skip
def test_numbers_are_short(value, text):
    assert number(value) == text


@given(ELEMENTS)
def test_a_number_is_marked_unless_it_reads_back_as_the_same_element(value):
    text = number(value)
    assert type(value)(float(exact(value))) == value
    assert text == exact(value) or (text.startswith("≈") and len(text) < len(exact(value)))
    assert abs(Decimal(text.lstrip("≈")) - Decimal(exact(value))) <= abs(Decimal(exact(value))) / 100
    if abs(float(value)) < 1e6:
        assert float(text.lstrip("≈")).is_integer() == float(value).is_integer()


@given(ELEMENTS, st.integers(1, 6))
def test_bounds_round_outwards(value, digits):
    low, high = number(value, digits, "down"), number(value, digits, "up")
    assert low == exact(value) or Decimal(low[1:]) <= Decimal(float(value))
    assert high == exact(value) or Decimal(high[1:]) >= Decimal(float(value))


@given(ELEMENTS, st.sampled_from(FLOATS), st.integers(0, 300))
def test_numbers_that_are_compared_read_in_their_true_order(value, dtype, steps):
    with np.errstate(all="ignore"):
        other = dtype(float(value))
        for _ in range(steps):
            other = np.nextafter(other, dtype(400))
    if np.isfinite(other) and float(other) != float(value):
        first, second = (Decimal(text.lstrip("≈")) for text in distinct([value, other]))
        assert first != second and (first < second) == (float(value) < float(other))


def test_counts_and_lists():
    assert [counted(1, "op"), counted(1204, "op"), counted(2, "pass")] == ["1 op", "1,204 ops", "2 passes"]
    assert listed("abcde", 3) == "a, b, c and 2 more"
