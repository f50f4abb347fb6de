"""Programs with a known answer, and the outcome that `verify` has to give for each."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.overlays.values import ValuesOverlay

f32 = np.float32
W = np.ones((2, 2), f32)


def normal(*shape):
    return np.random.default_rng(len(shape) + shape[0]).normal(size=shape).astype(f32)


def bf16(x):
    return x.astype(jnp.bfloat16)


def sine_times(factor):
    @hv.pattern("stablehlo.sine")
    def through_cosine(op, b):
        return b.stablehlo.multiply(b.stablehlo.cosine(b.stablehlo.subtract(op.operands[0], np.pi / 2)), factor)

    return through_cosine


def stablehlo_of(function, *args):
    return hv.load(jax.jit(function).lower(*args).as_text())


JUMPS = {
    "beside a matmul": (lambda x, w: (0.02 * jnp.floor(x / 41.0), w @ w), (f32(41), W)),
    "large, beside a matmul": (lambda x, w: (jnp.floor(x / 41.0), w @ w), (f32(41 * 128), W)),
    "very large": (lambda x: jnp.floor(x / 41.0), (f32(41 * 2**17),)),
    "added to a matmul": (lambda x, w: w @ w + jnp.floor(x / 41.0), (f32(41), normal(16, 16))),
    "small units": (lambda step: 3e-4 * 0.1 ** jnp.floor(step / 41.0), (f32(41),)),
    "as an index": (lambda x, w: w[(2 * jnp.floor(x / 41.0) + 1).astype(int)], (f32(41), normal(4))),
    "as a condition": (lambda x: jnp.floor(x / 41.0) + 1 > 1.5, (f32(41),)),
    "one-hot": (lambda x: (jnp.floor(x / 41.0)[:, None] == jnp.arange(5.0)) * 1.0, (np.arange(200, dtype=f32),)),
    "parity": (lambda x: jnp.floor(x / 41.0) % 2, (np.arange(200, dtype=f32),)),
    "rounded quotients": (lambda x: jnp.floor(x / f32(0.41)), (np.arange(1, 200, dtype=f32) * f32(0.41),)),
    "tiny units": (lambda x: 1e-30 * jnp.floor(x / 41.0), (f32(41),)),
    "mostly masked": (
        lambda x, legal: jnp.where(legal, 30 * jnp.tanh(jnp.floor(x / 41.0)), -1e9),
        (f32([41, 5, 5, 5]), np.arange(4) < 1),
    ),
    "made-up inputs": (
        lambda x, w: (jnp.floor(x / 41.0).astype(jnp.int32), w @ w),
        (jax.ShapeDtypeStruct((), f32), jax.ShapeDtypeStruct((2, 2), f32)),
    ),
}


@pytest.mark.parametrize("name", JUMPS)
def test_a_jump_counts_whatever_stands_beside_it(name):
    function, args = JUMPS[name]
    report = hv.trace(function, *args).verify()
    assert (report.outcome, report.culprit.name) == ("rounding", "algsimp")
    assert (report.node.op, report.amplifier.op) == ("multiply", "floor")


def test_a_jump_counts_where_the_quotient_as_written_is_itself_rounded():
    def bucket(x):
        return jnp.floor(x / 0.7)

    xs = np.arange(1, 2000, dtype=f32) * f32(0.7)
    is_rounded = xs / f32(0.7) != xs.astype(np.float64) / np.float64(f32(0.7))
    x = xs[is_rounded & (np.floor(xs / f32(0.7)) != jax.jit(bucket)(xs))][0]
    assert hv.trace(bucket, x).verify().outcome == "rounding"


@pytest.mark.parametrize(
    ("function", "args", "outcome"),
    [
        (lambda a, b: (a + b).astype(f32), np.array([256, 0.5], jnp.bfloat16), "rounding"),
        (lambda mask, x: mask.astype(f32) * x + 1, (np.array([False, True]), f32([np.inf, 1])), "changed"),
        (lambda x: 1 / (x + 0.0), (f32([-0.0, 1]),), "changed"),
    ],
)
def test_other_mathematics_is_told_from_an_amplified_rounding(function, args, outcome):
    assert not np.array_equal(function(*map(jnp.asarray, args)), jax.jit(function)(*args))
    assert hv.trace(function, *args).verify().outcome == outcome


@pytest.mark.parametrize(
    ("before", "after", "x", "outcome"),
    [
        (lambda x: (x + 1e8) - 1e8, lambda x: x, f32(1), "rounding"),
        (lambda x: jnp.log(jnp.exp(x)), lambda x: x, f32(100), "rounding"),
        (lambda p: jnp.log(1 - p + 1e-8), lambda p: jnp.log(1 - p), f32([0.5, 1]), "rounding"),
        (lambda p: jnp.log(1 - p + 1e-8), lambda p: jnp.log(1 - p), f32([0.5, 0.99]), "same"),
        (lambda p: jnp.log(1 - p + 1e-5), lambda p: jnp.log(1 - p), f32([0.5, 0.99]), "changed"),
        (lambda x: x * 0.1 * 0.1 + x * 0.01, lambda x: x * 0.01 + x * 0.01, normal(99), "same"),
        (lambda x: (x / 3) ** 3.0, lambda x: x * x * x / 27, normal(99), "same"),
        (lambda x: jnp.linspace(0, 1, 99) * x, lambda x: np.linspace(0, 1, 99) * x, normal(99), "same"),
        (lambda x: jnp.linspace(0, 1, 99) * x, lambda x: np.linspace(0, 1.0001, 99) * x, normal(99), "changed"),
        (lambda x: x.sum(), lambda x: x[::-1].reshape(100, -1).sum(0).sum(), normal(10_000), "same"),
        (
            lambda x: (x[:, None] - x) / 3,
            lambda x: 3 / (x[:, None] - x) * jnp.eye(9) + (x[:, None] - x) / 3,
            normal(9),
            "changed",
        ),
        (lambda x: jnp.sqrt(x / 41 - 1), lambda x: jnp.sqrt(x * (1 / 41) - 1), f32([41, 50]), "rounding"),
        (lambda x: bf16(x).argmax(), lambda x: (bf16(x) * f32([1, 1.05])).argmax(), f32([1.01, 1]), "changed"),
        (lambda x: x - 100, lambda x: x - 102, bf16(normal(32) + 100), "changed"),
        (lambda x: x.sum(), lambda x: x[1:].sum(), abs(normal(100_000)) + 1, "changed"),
        (lambda x: jax.nn.gelu(x, False), lambda x: jax.nn.gelu(x, True), normal(99), "changed"),
    ],
)
def test_rewrites_that_a_compiler_might_make(before, after, x, outcome):
    trace = hv.Trace(hv.diff(stablehlo_of(before, x).final, stablehlo_of(after, x).final)._trace)
    assert trace.verify(x).outcome == outcome


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x / 3 - y,
        lambda x, y: jax.lax.top_k(bf16(x) * bf16(y), 2)[0],
        lambda x, y: x - x.mean(0) / 5 + y.std(),
        lambda x, y: jnp.log(1 - jax.nn.sigmoid(x) + 1e-8) * y,
        lambda x, y: jax.nn.gelu(bf16(x) * 3) * bf16(y) + bf16(x),
        lambda x, y: jnp.sqrt(1 - jnp.clip(x, -1, 1) ** 2).sum(0) / 3 + jnp.cumsum(y, 0) / 7,
    ],
    ids=["cancelling", "top-k", "statistics", "absorbed constant", "bfloat16", "edge of a domain"],
)
def test_ordinary_rounding_is_the_same(function):
    report = hv.trace(function, normal(300, 100), normal(301, 100)[1:]).verify()
    assert report.outcome == "same", report


def test_a_solver_that_passes_floats_through_their_bits_is_the_same():
    matrix = normal(8, 8) @ normal(8, 8).T + np.eye(8, dtype=f32)
    report = hv.trace(lambda a, b: jax.scipy.sparse.linalg.cg(a, b)[0], matrix, normal(8)).verify()
    assert report.outcome == "same", report


def test_a_coarse_dot_excuses_no_output_that_it_does_not_feed():
    args = normal(16, 32), normal(32, 8)
    trace = stablehlo_of(lambda x, w: (jnp.sin(x), bf16(x) @ bf16(w)), *args)
    report = trace.apply(sine_times(1.0001)).verify(*args)
    assert report.outcome == "changed"
    assert ", 1.0001)" in str(report)
    assert trace.apply(sine_times(1.0)).verify(*args).outcome != "changed"


@pytest.mark.parametrize("fault", ["five percent", "one element zeroed"])
def test_a_fault_before_a_bfloat16_layer_is_found(fault):
    x, w = normal(16, 32), normal(32, 8)
    factor = np.full(x.shape, 1.05 if fault == "five percent" else 1, f32)
    if fault == "one element zeroed":
        factor.flat[np.argmax(abs(np.sin(x)))] = 0
    trace = stablehlo_of(lambda x, w: (bf16(jnp.sin(x)) @ bf16(w)).astype(f32), x, w)
    assert trace.apply(sine_times(factor)).verify(x, w).outcome == "changed"


def test_a_rewrite_that_only_drops_precision_is_a_rounding_that_shows():
    @hv.pattern("stablehlo.sine")
    def in_bfloat16(op, b):
        if op.type.dtype == "f32":
            return b.stablehlo.convert(b.stablehlo.sine(b.stablehlo.convert(op.operands[0], "bf16")), "f32")

    assert stablehlo_of(jnp.sin, normal(8)).apply(in_bfloat16).verify(normal(8)).outcome == "rounding"


def once(op_name, factor):
    done = []

    @hv.pattern(op_name)
    def scaled(op, b):
        if not done:
            done.append(op)
            return b.stablehlo.multiply(b.clone(op, op.operands), factor)

    return scaled


def logistic_map(x):
    return jax.lax.fori_loop(0, 100, lambda i, c: 3.9 * c * (1 - c), x)


def recurrence(h, w):
    return jax.lax.fori_loop(0, 100, lambda i, h: jnp.tanh(h @ w), h)


@pytest.mark.parametrize(
    ("function", "args", "op", "factor"),
    [
        (logistic_map, [np.linspace(0.1, 0.9, 8, dtype=f32)], "stablehlo.subtract", 0.5),
        (lambda x: jnp.exp(logistic_map(x)), [np.linspace(0.1, 0.9, 8, dtype=f32)], "stablehlo.exponential", 2.0),
        (recurrence, [bf16(normal(16)), bf16(normal(16, 16) * 0.6)], "stablehlo.tanh", 1.05),
        (lambda a, b: jnp.linalg.solve(a, b * b), [normal(16, 16), normal(16)], "stablehlo.multiply", 1.0001),
    ],
    ids=["in chaos", "after chaos", "bfloat16 recurrence", "before a solve"],
)
def test_a_wrong_rewrite_is_found_however_much_the_program_amplifies_rounding(function, args, op, factor):
    assert stablehlo_of(function, *args).apply(once(op, factor)).verify(*args).outcome == "changed"


def test_a_dropped_term_that_makes_a_matrix_singular_is_no_rounding():
    @hv.pattern("stablehlo.add")
    def without_ridge(op, b):
        return op.operands[0] if op.operands[0].op == "stablehlo.dot_general" else None

    x = normal(4, 8)
    trace = stablehlo_of(lambda x: jnp.linalg.solve(x.T @ x + jnp.eye(8), x[0]), x)
    assert trace.apply(without_ridge).verify(x).outcome == "changed"


def test_a_pattern_may_fold_constants_with_roundings_of_its_own():
    @hv.pattern("stablehlo.subtract")
    def folded(op, b):
        return b.constant(f32(1) - np.nextafter(np.exp(f32(-1e-3)), f32(0)))

    x = normal(8)
    report = stablehlo_of(lambda x: x * (1 - jnp.exp(jnp.float32(-1e-3))), x).apply(folded).verify(x)
    assert report.outcome == "same", report


def test_a_chaotic_result_cannot_be_vouched_for():
    x = np.linspace(0.1, 0.9, 8, dtype=f32)

    def regrouped(x):
        return jax.lax.fori_loop(0, 100, lambda i, c: 3.9 * (c - c * c), x)

    report = hv.Trace(hv.diff(stablehlo_of(logistic_map, x).final, stablehlo_of(regrouped, x).final)._trace).verify(x)
    assert report.outcome == "inconclusive"
    assert "no definite value" in str(report)


def test_a_fault_that_the_program_cancels_changes_no_result():
    x = normal(8, 8)
    assert stablehlo_of(jax.nn.softmax, x).apply(once("stablehlo.exponential", 1.5)).verify(x).outcome == "same"


def test_the_reference_does_not_share_the_librarys_miscompile():
    """jit gets this wrong on jax 0.10.2, in a fusion that dot-library-rewriter makes."""

    def energies(points, basis):
        return jax.vmap(lambda point: jnp.sum(jnp.square(basis @ point)))(points)

    points, basis = np.zeros((32769, 3), f32), np.eye(3, dtype=f32)
    points[:, 0] = np.arange(len(points))
    is_right = np.allclose(jax.jit(energies)(points, basis), np.square(points.astype(np.float64)).sum(1), rtol=1e-5)
    assert hv.trace(energies, points, basis).verify().outcome == ("same" if is_right else "changed")


def test_a_window_that_the_library_gets_wrong_is_changed():
    """jit drops the holes of a dilated base (openxla/xla 48714)."""

    def pooled(x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (2, 1), (2, 1), "VALID", (1, 2))

    x, expected = normal(64, 128), np.full((32, 255), -np.inf, f32)
    expected[:, ::2] = x.reshape(32, 2, 128).max(1)
    is_right = np.array_equal(jax.jit(pooled)(x), expected)
    assert hv.trace(pooled, x).verify().outcome == ("same" if is_right else "changed")


@pytest.mark.parametrize("x", [f32([-1, 2, 3]), f32([np.inf, 2, 3])])
def test_an_output_that_is_all_nan_proves_nothing_even_beside_a_counter(x):
    trace = stablehlo_of(lambda x, n: ((jnp.sin(x) * jnp.log(x)).sum(), n + 1), x, 0)
    report = trace.apply(sine_times(9.0)).verify(x, 0)
    assert report.outcome == "inconclusive"
    assert "output[0] is NaN throughout" in str(report)


def test_a_program_with_no_outputs_proves_nothing():
    trace = hv.load("""func.func @main() {
      %c = stablehlo.constant dense<1.0> : tensor<4xf32>
      %r = stablehlo.sine %c : tensor<4xf32>
      check.expect_almost_eq_const %r, dense<0.841471> : tensor<4xf32>
      func.return
    }""")
    assert trace.apply(sine_times(9.0)).verify().outcome == "inconclusive"


@pytest.mark.parametrize("answer", [None, hv.Decline("not today")])
def test_a_pattern_that_rewrote_nothing_does_not_pass(answer, tmp_path):
    @hv.pattern("stablehlo.sine")
    def idle(op, b):
        b.stablehlo.negate(op.operands[0])
        return answer

    trace = stablehlo_of(jnp.sin, f32(1)).apply(idle)
    trace.compile().save(tmp_path / "t.hlotrace")
    for each in trace, trace.compile(), hv.load(tmp_path / "t.hlotrace"):
        report = each.verify()
        assert report.outcome == "inconclusive"
        assert "idle rewrote nothing" in str(report)


def test_a_saved_trace_does_not_pass_on_made_up_weights(tmp_path):
    weights = normal(200_000)
    hv.trace(lambda x: x * weights, weights).save(tmp_path / "t.hlotrace")
    report = hv.load(tmp_path / "t.hlotrace").verify()
    assert report.outcome == "inconclusive"
    assert "arguments=True" in str(report)


def test_given_tolerances_decide_as_numpy_does():
    x = normal(8)
    trace = stablehlo_of(jnp.sin, x).apply(sine_times(1.01))
    before, after = (module.run(x)[0] for module in (trace.initial, trace.final))
    for rule in {"rtol": 0.02}, {"rtol": 0.005}, {"atol": 0.02}, {"atol": 1e-4}, {"rtol": 0.006, "atol": 0.005}:
        is_close = np.allclose(after, before, **{"rtol": 0, "atol": 0, **rule})
        assert trace.verify(x, **rule).outcome == ("same" if is_close else "changed")


@pytest.mark.parametrize("rule", [{"rtol": -1}, {"atol": float("nan")}, {"rtol": "1%"}, {"rtol": 0.1, "exact": True}])
def test_a_tolerance_that_means_nothing_is_refused(rule):
    with pytest.raises(hv.HloVizError, match=r"rtol|atol"):
        stablehlo_of(jnp.sin, f32(1)).verify(**rule)


def test_a_difference_whose_rounding_cannot_be_measured_is_inconclusive():
    text = """HloModule m
    ENTRY e {{
      x = f32[4] parameter(0)
      n = s32[] parameter(1)
      d = f32[<=4] set-dimension-size(x, n), dimensions={{0}}
      ROOT r = f32[<=4] {}(d)
    }}"""
    trace = hv.Trace(hv.diff(*(hv.load(text.format(op)).final for op in ("sine", "cosine")))._trace)
    report = trace.verify(normal(4), 3)
    assert report.outcome == "inconclusive"
    assert "Pass rtol= or atol=" in str(report)
    assert trace.verify(normal(4), 3, rtol=1e-3).outcome == "changed"


@pytest.mark.parametrize("name", ["small units", "mostly masked", "added to a matmul"])
def test_the_values_picture_marks_an_output_where_the_verdict_does(name):
    function, args = JUMPS[name]
    report = hv.trace(function, *args).verify()
    step, verdict = report.step._record, report._verdict
    programs = [step.before.program, step.after.program]
    roots = tuple(program.main.root for program in programs)
    values = ValuesOverlay(report.widget()._timeline)
    ((_, compared),) = values.compare(programs, [roots])[roots]
    np.testing.assert_array_equal(compared.differs, verdict.mismatch.mask)
    quotients = next(iter(report.rewrite._record.replaced.items()))
    assert not any(each.differs.any() for both in values.compare(programs, [quotients])[quotients] for each in both)


def test_a_trace_cut_before_an_idle_pattern_forgets_it():
    trace = stablehlo_of(jnp.sin, f32(1)).compile()
    idle = trace.apply(sine_times(2.0))
    assert idle.verify().outcome == "inconclusive"
    assert idle.until(-1).verify().outcome == "same"
