import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hlo_viz.analysis.verify import differing

FLOATS = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.complex64]


@pytest.mark.parametrize("dtype", FLOATS)
def test_one_rounding_passes_unless_exact_and_a_doubling_never_does(dtype):
    one = np.ones(1, dtype)
    rounded = np.array([1 + float(ml_dtypes.finfo(dtype).eps)]).astype(dtype)
    assert not differing(one, rounded).any()
    assert differing(one, rounded, exact=True).all()
    assert differing(one, np.full(1, 2, dtype)).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_non_finite_values_match_only_themselves(dtype):
    values = np.array([np.nan, np.inf, -np.inf, 0, 40000]).astype(dtype)
    rows, columns = np.meshgrid(values, values)
    assert (differing(rows, columns) == ~np.eye(5, dtype=bool)).all()


def test_the_sign_of_zero_counts_only_when_exact():
    assert not differing(np.float32(0), np.float32(-0.0))
    assert differing(np.float32(0), np.float32(-0.0), exact=True)


def test_integers_shapes_and_types_must_be_equal():
    assert differing(np.array([2**62, 5]), np.array([2**62 + 1, 5])).tolist() == [True, False]
    assert differing(np.zeros((2, 3)), np.zeros((3, 2))).all()
    assert differing(np.zeros(2, np.float32), np.zeros(2, np.float64)).all()
    assert differing(np.zeros((0, 2)), np.zeros((0, 2))).shape == (0, 2)


def test_a_large_element_does_not_hide_an_error_in_a_small_one():
    assert differing(np.float32([1e10, 1]), np.float32([1e10, 1.01])).tolist() == [False, True]


@given(st.integers(0, 10**6))
def test_a_sum_in_another_order_passes(seed):
    terms = np.random.default_rng(seed).normal(size=(64, 256)).astype(np.float32)
    assert not differing(terms.sum(axis=0), terms[::-1].sum(axis=0)).any()
