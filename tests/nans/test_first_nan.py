"""Each expected origin is planted, or worked out by numpy or by `jax_debug_nans`."""

import inspect
import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hlo_viz as hv
from hlo_viz.cli import main
from hlo_viz.nans import search
from hlo_viz.ops import opcode

LOG = "HloModule m\nENTRY e {\n  x = f32[2] parameter(0)\n  ROOT y = f32[2] log(x)\n}"


def floats(*values):
    return np.array(values, np.float32)


def written(function, *args):
    """A trace with no steps, which saves the compile."""
    return hv.load(jax.jit(function).lower(*args).as_text(debug_info=True))


def first_nan(function, *args):
    return written(function, *args).first_nan(*jax.tree.leaves(args))


def line_of(function, text):
    lines, start = inspect.getsourcelines(function)
    return start + next(i for i, line in enumerate(lines) if text in line)


def told(origin):
    return opcode(origin.node), origin.element, [float(each.value) for each in origin.operands]


def test_a_masked_nan_and_a_mask_of_minus_infinity_are_no_nans():
    def masked(x):
        return jax.nn.softmax(jnp.where(x > 0, jnp.log(x), -jnp.inf))

    assert hv.trace(masked, floats(-1, 2, 3)).first_nan() is None


def test_a_masked_nan_earlier_in_the_same_array_is_passed_over():
    found = first_nan(lambda x: jnp.where(jnp.arange(4) > 0, jnp.log(x), 0).max(), floats(-1, 2, -3, -4))
    assert told(found) == ("log", (2,), [-3])
    assert (found.cause, found.infinity, found.culprit, found.is_backward) == ("operation", None, None, False)
    assert opcode(found.path[-1]) == "reduce"


def test_it_names_the_op_that_jax_debug_nans_names():
    def chain(x):
        return jnp.tanh(lax.rsqrt(jnp.cos(x) - 0.5)).sum()

    with jax.debug_nans(), pytest.raises(FloatingPointError) as error:
        chain(floats(0, 3))
    assert f"in {opcode(first_nan(chain, floats(0, 3)).node)}" in str(error.value)


@pytest.mark.parametrize(
    ("function", "expected", "cause"),
    [(jnp.log, ("divide", (1,), [0, 0]), None), (jnp.sqrt, ("multiply", (1,), [0, np.inf]), "division by zero")],
)
def test_the_gradient_of_a_guarded_op_fails_in_the_backward_pass(function, expected, cause):
    def loss(x):
        inner = function(x)
        return jnp.where(x > 0, inner, 0).sum()

    found = hv.trace(jax.grad(loss), floats(1, 0, 4)).first_nan()
    assert told(found) == expected and (found.infinity and found.infinity.cause) == cause
    assert found.source.line == line_of(loss, "inner =") and "in the backward pass" in str(found)


def test_a_library_function_that_is_called_twice_is_blamed_at_the_call_that_failed():
    def loss(x, y):
        first = jnp.linalg.norm(x)
        with jax.named_scope("penalty"):
            second = jnp.linalg.norm(y)
        return first + second + jnp.linalg.norm(x + 1)

    found = hv.trace(jax.grad(loss, (0, 1)), floats(1, 0), floats(0, 0)).first_nan()
    assert found.source.line == found.infinity.source.line == line_of(loss, "second =")
    assert (found.is_backward, found.output, found.scope) == (True, 1, "penalty")


def test_an_overflow_and_its_nan_have_their_turns():
    x, turns = np.float32(30), {}
    with np.errstate(all="ignore"):
        for turn in range(9):
            x = x * x - x
            turns.setdefault(str(x), turn)
    found = first_nan(lambda x: lax.fori_loop(0, 9, lambda i, c: c * c - c, x), floats(1, 30))
    assert told(found) == ("subtract", (1,), [np.inf, np.inf]) and found.turns == (turns["nan"],)
    assert (found.infinity.cause, found.infinity.turns) == ("overflow", (turns["inf"],))


def test_the_oldest_nan_is_found_in_a_branch_in_nested_loops():
    def inner(total, x):
        return lax.cond(x > -5, jnp.log, jnp.abs, x) + total, None

    def outer(xs):
        return lax.scan(lambda total, row: lax.scan(inner, total, row), 0.0, xs)[0]

    found = first_nan(outer, floats([1, -9, 1], [1, 1, -1], [-2, -3, -4]))
    assert told(found) == ("log", (), [-1]) and found.turns == (1, 2) and "in branch 1" in str(found)


def test_an_overflow_is_blamed_rather_than_the_mask_beside_it():
    def peak(x):
        return jnp.where(jnp.arange(3) > 0, jnp.exp(x), -jnp.inf).max() * 0

    infinity = first_nan(peak, floats(200, 2, 100)).infinity
    assert infinity.cause == "overflow" and told(infinity) == ("exponential", (2,), [100])


def test_a_row_that_is_all_masked_is_blamed_on_the_mask():
    def attend(x):
        masked = jnp.where(x > 9, x, -jnp.inf)
        return jax.nn.softmax(masked)

    found = first_nan(attend, floats([10, 1], [1, 1]))
    assert told(found) == ("subtract", (1, 0), [-np.inf, -np.inf])
    assert (found.infinity.cause, found.infinity.source.line) == ("constant", line_of(attend, "masked ="))


def test_a_dot_names_the_infinity_and_the_zero_among_its_terms():
    found = first_nan(lambda x, w: jnp.log(x) @ w, floats([1, 1, 1], [1, 1, 0]), floats([1, 1], [1, 1], [1, 0]))
    assert (found.element, found.operands) == ((1, 1), ((0, (1, 2), -np.inf), (1, (2, 1), 0)))
    assert (found.infinity.cause, found.infinity.element) == ("log(0)", (1, 2))


@pytest.mark.parametrize(
    ("x", "w", "words"),
    [
        ([-np.inf, np.inf], [1, 0], "from inf at [1] of operand 0 times 0 at [1] of operand 1."),
        ([1, 0], [2, np.inf], "from 0 at [1] of operand 0 times inf at [1] of operand 1."),
        (
            [-np.inf, -np.inf],
            [2, -3],
            "from -inf at [1] of operand 0 times -3 at [1] of operand 1, plus -inf at [0] of operand 0 times 2 at [0]",
        ),
    ],
)
def test_a_dot_tells_zero_times_infinity_from_infinities_that_cancel(x, w, words):
    assert words in str(first_nan(jnp.dot, floats(*x), floats(*w)))


def test_a_convolution_and_a_product_name_their_zero():
    found = first_nan(lambda x, w: jnp.correlate(x, w), floats(1, 0, 3, np.inf, 5), floats(2, 0, 1))
    assert [(each.element[-1], each.value) for each in found.operands] == [(3, np.inf), (1, 0)]
    assert first_nan(jnp.prod, floats(2, 0, np.inf)).operands == ((0, (2,), np.inf), (0, (1,), 0))


@pytest.mark.parametrize("seed", [3, 4, 7, 8])
def test_an_exploding_rnn_has_the_turn_and_the_operands_that_jax_computes(seed):
    def rnn(w, xs):
        return lax.scan(lambda h, x: (h @ w + x,) * 2, jnp.ones(4), xs)[1]

    rng = np.random.default_rng(seed)
    w, xs = rng.normal(size=(4, 4)).astype("f") * 1000, rng.normal(size=(16, 4)).astype("f")
    with jax.disable_jit():
        states = np.asarray(rnn(w, xs))
    turn, element = np.argwhere(np.isnan(states))[0]
    found = hv.trace(rnn, w, xs).first_nan()
    assert (found.turns, found.element) == ((turn,), (element,))
    assert [each.value for each in found.operands] == [(states[turn - 1], w)[i][at] for i, at, _ in found.operands]
    assert "depends on their order" in str(found)


def test_a_sum_that_overflows_part_way_has_the_executables_value():
    def share(x):
        total = x.sum()
        return total / total

    x = floats(3e38, 3e38, -3e38, -3e38)
    found, total = hv.trace(share, x).first_nan(), float(jnp.sum(x))
    assert told(found) == (("reduce", (), []) if np.isnan(total) else ("divide", (), [total, total]))
    assert "depends on their order" in str(found)
    assert "order" not in str(first_nan(share, abs(x)))


def test_arguments_are_named():
    t = hv.trace(lambda params, x: params["w"].sum() * x, {"w": floats(1, np.nan)}, 0.0)
    found = t.first_nan()
    assert (found.cause, found.argument, found.element) == ("argument", "params['w']", (1,))
    assert t.first_nan({"w": floats(0, 0)}, x=np.inf).infinity.argument == "x"


def test_an_array_that_is_closed_over_is_a_constant():
    table = np.ones(300, np.float32)
    table[217] = np.nan
    found = hv.trace(lambda x: (x * jnp.asarray(table)).sum(), 1.0).first_nan()
    assert (found.cause, found.element) == ("constant", (217,))


def test_made_up_arguments_are_owned_up_to():
    shape = jax.ShapeDtypeStruct((2,), jnp.float32)
    t = written(lambda x: jnp.log(-1 - x * x), shape)
    assert "made up" in str(t.first_nan()) and "made up" not in str(t.first_nan(floats(1, 2)))


def test_a_pass_that_makes_the_nan_is_named():
    t = hv.trace(lambda x: jnp.sqrt(x / 41.0 - 1), floats(50, 41))
    found = t.first_nan()
    assert (found.culprit, found.step, found.module) == ("algsimp", t["algsimp"].index, t["algsimp"].after)
    assert told(found) == ("sqrt", (1,), [np.float32(41) * np.float32(1 / 41) - 1])


def test_a_fused_multiply_and_subtract_is_blamed_on_code_generation():
    def root(a, b, c):
        return jnp.sqrt(a * b - c)

    a = np.linspace(1.1, 2, 8, dtype=np.float32)
    is_nan = np.isnan(jax.jit(root)(a, a, a * a))
    if not is_nan.any():
        pytest.skip("this processor has no fused multiply-add")
    found, at = hv.trace(root, a, a, a * a).first_nan(), is_nan.argmax()
    assert found.culprit == "codegen" and told(found) == ("sqrt", (at,), [float(a[at]) ** 2 - float(a[at] * a[at])])
    assert "sqrt" in found.to_svg() and found.widget().selection == found.node.name


def test_a_nan_that_the_executable_lacks_is_said_to_be_compiled_away():
    def function(x):
        return jnp.log(0.5 - jnp.floor(x / 41.0))

    assert not np.isnan(jax.jit(function)(floats(41)))  # XLA makes the quotient a little less than 1.
    found = hv.trace(function, floats(41)).first_nan()
    assert found.is_compiled_away and "Only the program as written" in str(found)


def test_xlas_kernels_find_a_nan_that_64_bits_do_not_make():
    """The second product is inf * 0 in f32, and 0 in f64."""
    found = first_nan(lambda x: x.prod(1) + 1, floats([1, 2, 3], [1e30, 1e30, 0]))
    assert (opcode(found.node), found.element) == ("reduce", (1,))


def test_a_nan_is_followed_through_complex_numbers_and_library_calls():
    def function(matrix, x):
        return jnp.abs(jnp.fft.fft(jnp.linalg.solve(matrix, jnp.log(x))))

    assert told(hv.trace(function, floats([1, 2], [2, 1]), floats(1, -2)).first_nan()) == ("log", (1,), [-2])


def test_a_nan_that_cannot_be_traced_is_not_guessed_at(monkeypatch):
    def refuse(*args):
        raise hv.HloVizError("the shape is not known")

    monkeypatch.setattr(search, "Interpreter", refuse)
    found = hv.load(LOG).first_nan(floats(1, -1))
    assert (found.node, found.source, found.cause, found.output_element) == (None, None, "unknown", (1,))
    assert "could not be traced: the shape is not known" in str(found)
    assert "could not be traced" in found.to_svg() and found.widget().selection is None


def test_an_op_of_another_dialect_is_traced():
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = "tfl.log"(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    found = hv.load(text).first_nan(floats(1, -1))
    assert told(found) == ("log", (1,), [-1]) and "log" in found.to_svg()


STAGES = [
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: jnp.roll(x, 1, 1),
    lambda x: jnp.where(np.tri(4, dtype=bool), x, 1),
    lambda x: x.at[1].set(1),
    lambda x: x[jnp.array([2, 2, 0, 3])],
    lambda x: x.at[jnp.array([0, 0])].add(x[2:]),
    lambda x: jnp.cumsum(x, 1),
    lambda x: x - x.max(1, keepdims=True),
    lambda x: x @ np.ones((4, 4), np.float32),
    lambda x: jax.scipy.special.erf(x.astype(jnp.bfloat16)).astype(jnp.float32),
    lambda x: lax.scan(lambda total, row: (row + total,) * 2, jnp.zeros(4), x)[1],
]


@pytest.mark.parametrize("seed", range(10))
def test_of_several_planted_nans_the_first_that_reaches_the_output_is_found(seed):
    rng = np.random.default_rng(seed)
    stages, row = [STAGES[i] for i in rng.integers(len(STAGES), size=4)], rng.integers(4)

    @jax.jit
    def function(x):
        x = jnp.log(x)
        for stage in stages:
            x = stage(x)
        return x[row, :2]

    def planted(places):
        return np.where(np.isin(np.arange(16), places), -1, 2).astype(np.float32).reshape(4, 4)

    places = np.sort(rng.choice(16, 6, replace=False))
    reaching = [divmod(place, 4) for place in places if np.isnan(function(planted([place]))).any()]
    found = first_nan(function, planted(places))
    assert (found and found.element) == (reaching[0] if reaching else None)


SHARDED = """
import jax, jax.numpy as jnp, hlo_viz as hv
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

mesh = Mesh(jax.devices(), ("d",))
x = jax.device_put(jnp.array([1.0, 2, 3, 100]), NamedSharding(mesh, P("d")))
whole = hv.trace(lambda x: (jnp.exp(x) * 0).sum(), x).first_nan()
assert (whole.element, whole.device) == ((3,), None), whole
f = jax.shard_map(lambda x: jax.lax.psum(jnp.exp(x), "d") * (x - 2), mesh=mesh, in_specs=P("d"), out_specs=P("d"))
found = hv.trace(f, x).first_nan()
assert (found.device, found.element, found.infinity.device, found.infinity.element) == (0, (1,), 1, (1,)), found
assert "NaN born" in found.to_svg()
"""


def test_sharded_programs_are_traced_across_devices():
    env = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", SHARDED], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_the_command_exits_with_1_for_a_nan(tmp_path, capsys):
    (tmp_path / "log.hlo").write_text(LOG)

    def command(argument):
        with pytest.raises(SystemExit) as stop:
            main(["first-nan", str(tmp_path / "log.hlo"), argument, "--json"])
        return stop.value.code, json.loads(capsys.readouterr().out)

    status, facts = command("[1, -2]")
    assert (status, facts["node"]["name"], facts["element"], facts["operands"][0]["value"]) == (1, "y", [1], "-2.0")
    assert command("[1, 2]") == (0, None)


def test_values_has_each_node_that_runs_once():
    t = hv.trace(lambda x: lax.fori_loop(0, 3, lambda i, c: jnp.sin(c), jnp.floor(x)), floats(1.5, 2.5))
    nodes, values = {opcode(node): node.name for node in t.initial.nodes}, t.initial.values()
    assert values[nodes["floor"]].tolist() == [1, 2] and nodes["sine"] not in values
    np.testing.assert_allclose(values[nodes["while"]][-1], np.sin(np.sin(np.sin([1, 2]))), 1e-6)
    assert t.initial.values(floats(7.5, 0))[nodes["floor"]].tolist() == [7, 0]


def test_a_trace_contains_the_passes_that_changed_it():
    t = hv.trace(lambda x: jnp.floor(x / 41.0), floats(1, 2))
    assert "fusion" in t and t["fusion"] in t and "no-such-pass" not in t
    assert "fusion" not in t.until("algsimp") and t["fusion"] not in t.until("algsimp")
