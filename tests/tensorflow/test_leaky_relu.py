import numpy as np
import pytest

import hlo_viz as hv

X = np.array([[-2, 2, np.nan, -0.0], [0, np.inf, -np.inf, 1]], np.float32)
G = np.arange(1, 9, dtype=np.float32).reshape(2, 4)
CURRENT = ["chlo.constant_like", "chlo.constant_like", "stablehlo.multiply", "stablehlo.compare", "stablehlo.select"]


def both(ops, alpha):
    return [
        ops.case("tf.LeakyRelu", [X], np.where(X > 0, X, alpha * X), {"alpha": alpha}),
        ops.case("tf.LeakyReluGrad", [G, X], np.where(X > 0, G, alpha * G), {"alpha": alpha}),
    ]


@pytest.mark.parametrize("shapes", ["static", "dynamic", "unranked"])
def test_any_shape_lowers_to_constant_like_multiply_compare_select(ops, shapes):
    trace = ops.check(both(ops, 2.0) + both(ops, -0.5), "legalize-tf", shapes=shapes)
    assert ops.names(trace.final) == CURRENT * 4
    assert trace.steps[0]._record.reference


def test_the_older_form_broadcasts_alpha(ops):
    trace = ops.check(both(ops, 0.25), hv.passes.legalize_tf(leaky_relu="broadcast"))
    assert ops.names(trace.final) == ["stablehlo.broadcast_in_dim", *CURRENT[2:]] * 2
    assert not trace.steps[0]._record.reference


@pytest.mark.parametrize(("shapes", "shown"), [("batch", "f32[?,4]"), ("unranked", "f32[*]")])
def test_the_older_form_says_why_it_declines_a_shape_that_is_not_static(ops, shapes, shown):
    trace = ops.check(both(ops, 0.25), hv.passes.legalize_tf(leaky_relu="broadcast"), shapes=shapes)
    assert [refusal.node.op for refusal in trace.steps[0].declined] == ["tf.LeakyRelu", "tf.LeakyReluGrad"]
    assert all(shown in refusal.reason and "static" in refusal.reason for refusal in trace.steps[0].declined)


def test_negative_zero_keeps_its_sign(ops):
    text, args = ops.write(both(ops, 0.25)[:1])
    assert np.signbit(hv.load(text).final.run(*args)[0][0, 3])


def test_an_unknown_form_is_refused_with_the_choices():
    with pytest.raises(hv.HloVizError, match="'constant-like' or 'broadcast'"):
        hv.passes.legalize_tf(leaky_relu="max")
