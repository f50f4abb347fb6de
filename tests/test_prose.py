import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hlo_viz.prose import counted, listed, number


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.True_, "true"), (ml_dtypes.int4(-3), "-3"), (np.float32(41), "41"), (ml_dtypes.bfloat16(0.5), "0.5"),
        (1 / 3, "0.333"), (1.0001, "1.0001"), (1234.56, "1234.6"), (2.5e-7, "2.5e-7"), (3e10, "3e10"),
        (-np.inf, "-inf"),
    ],
)  # fmt: skip
def test_numbers_are_short(value, text):
    assert number(value) == text


@given(st.floats(-1e5, 1e5, width=32))
def test_a_number_is_close_and_reads_as_whole_only_if_it_is(value):
    text = number(np.float32(value))
    assert float(text) == pytest.approx(value, rel=5e-3, abs=0)
    assert text.lstrip("-").isdecimal() == value.is_integer()


def test_counts_and_lists():
    assert [counted(1, "op"), counted(1204, "op"), counted(2, "pass")] == ["1 op", "1,204 ops", "2 passes"]
    assert listed("abcde", 3) == "a, b, c and 2 more"
