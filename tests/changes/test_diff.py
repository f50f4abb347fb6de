import gc
import random
import re
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hlo_viz as hv
from hlo_viz import rewrite
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.descriptions import describe
from hlo_viz.formats import hlo, mlir
from hlo_viz.formats.hlo.reader import Cache
from hlo_viz.ir.records import StepRecord, trace_of
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ops import opcode
from hlo_viz.passes import registry
from hlo_viz.xla import execute
from hlo_viz.xla.capture.compilation import trace

X = np.ones(4, np.float32)


def module(*lines, before=""):
    body = "\n".join(f"  {line}" for line in ("x = f32[4] parameter(0)", *lines))
    return f"HloModule m\n{before}\nENTRY main {{\n{body}\n}}\n"


def snapshots(*texts):
    """Programs that share objects, as those of one dump do."""
    cache = Cache()
    return [hlo.read(text, cache=cache) for text in texts]


def unrelated(*texts):
    return [hlo.read(text) for text in texts]


def diff(before, after):
    return StepAnalysis(StepRecord("diff", Snapshot.of(before), Snapshot.of(after), "xla")).diff


def ops(program, names):
    return sorted(opcode(program.instrs[name]) for name in names)


both_ways = pytest.mark.parametrize("read", [snapshots, unrelated])


@both_ways
def test_renaming_is_no_change(read):
    changes = diff(
        *read(
            module("a = f32[4] sine(x)", "ROOT b = f32[4] add(a, x)"),
            module("c = f32[4] sine(x)", "ROOT d = f32[4] add(c, x)"),
        )
    )
    assert changes.counts() == (0, 0, 0, 0)
    assert dict(changes.forward) == {"x": "x", "a": "c", "b": "d"}
    assert dict(changes.backward) == {"x": "x", "c": "a", "d": "b"}


@both_ways
def test_a_replaced_op_hands_over_its_users(read):
    changes = diff(
        *read(
            module("a = f32[4] add(x, x)", "b = f32[4] sine(a)", "ROOT c = f32[4] cosine(b)"),
            module("m = f32[4] multiply(x, x)", "b = f32[4] sine(m)", "ROOT c = f32[4] cosine(b)"),
        )
    )
    assert (changes.added, changes.removed, changes.changed, changes.moved) == (("m",), ("a",), ("b",), ())
    assert changes.replaced == {"a": "m"}
    assert "a" not in changes.forward
    assert "absent" not in changes.forward


@both_ways
def test_a_new_layout_is_a_change(read):
    line = "ROOT b = f32[4,4]{{{}}} broadcast(x), dimensions={{0}}"
    assert diff(*read(module(line.format("1,0")), module(line.format("0,1")))).changed == ("b",)


@both_ways
def test_returning_another_value_is_a_change(read):
    first = module("ROOT a = f32[4] sine(x)", "b = f32[4] cosine(x)")
    second = module("a = f32[4] sine(x)", "ROOT b = f32[4] cosine(x)")
    assert diff(*read(first, second)).counts() == (0, 0, 1, 0)


def test_equal_names_in_unrelated_programs_mean_nothing():
    changes = diff(
        *unrelated(
            module("a = f32[4] sine(x)", "b = f32[4] cosine(x)", "ROOT c = f32[4] subtract(a, b)"),
            module("b = f32[4] sine(x)", "a = f32[4] cosine(x)", "ROOT c = f32[4] subtract(b, a)"),
        )
    )
    assert changes.counts() == (0, 0, 0, 0)
    assert changes.forward["a"] == "b"


def test_dead_code_is_matched_too():
    unused = "f {\n p = f32[] parameter(0)\n c = f32[] constant(2)\n ROOT n = f32[] negate(p)\n}"
    text = module("k = f32[] constant(1)", "d = f32[4] abs(x)", "ROOT r = f32[4] sine(x)", before=unused)
    assert diff(*unrelated(text, text)).counts() == (0, 0, 0, 0)


def test_a_fusion_of_no_ops_is_matched():
    empty = "f {\n ROOT p = f32[4] parameter(0)\n}"
    text = module("u = f32[4] fusion(x), kind=kCustom, calls=f", "ROOT r = f32[4] sine(u)", before=empty)
    assert diff(*unrelated(text, text)).counts() == (0, 0, 0, 0)


def test_an_op_put_into_a_chain_of_its_kind_is_the_one_added():
    changes = diff(
        *unrelated(
            module("a = f32[4] add(x, x)", "ROOT r = f32[4] sine(a)"),
            module("p = f32[4] add(x, x)", "q = f32[4] add(p, x)", "ROOT r = f32[4] sine(q)"),
        )
    )
    assert (changes.added, changes.removed, changes.changed) == (("q",), (), ("r",))


@both_ways
def test_fusion_moves_and_copies_producers_and_leaves_users_alone(read):
    fused = """
f { p = f32[4] parameter(0)
    a.1 = f32[4] sine(p)
    ROOT b.1 = f32[4] negate(a.1) }
g { q = f32[4] parameter(0)
    a.2 = f32[4] sine(q)
    ROOT c.1 = f32[4] abs(a.2) }"""
    end = "ROOT r = f32[4] subtract({}, {})"
    before, after = read(
        module("a = f32[4] sine(x)", "b = f32[4] negate(a)", "c = f32[4] abs(a)", end.format("b", "c")),
        module(
            "u = f32[4] fusion(x), kind=kLoop, calls=f",
            "v = f32[4] fusion(x), kind=kLoop, calls=g",
            end.format("u", "v"),
            before=fused,
        ),
    )
    changes = diff(before, after)
    assert (changes.removed, changes.changed) == ((), ())
    assert set(changes.added) == {"u", "v", "p", "q"}
    assert {name: changes.backward[name] for name in changes.moved} == {"a.1": "a", "a.2": "a", "b.1": "b", "c.1": "c"}


@both_ways
def test_inlining_copies_a_callee_for_each_call(read):
    callee = "f {\n p = f32[4] parameter(0)\n ROOT s = f32[4] sine(p)\n}"
    changes = diff(
        *read(
            module("a = f32[4] call(x), to_apply=f", "ROOT b = f32[4] call(a), to_apply=f", before=callee),
            module("s.1 = f32[4] sine(x)", "ROOT s.2 = f32[4] sine(s.1)"),
        )
    )
    assert (changes.added, set(changes.removed), changes.moved) == ((), {"a", "b", "p"}, ("s.1", "s.2"))
    assert changes.inlined == {"s.1": ("a",), "s.2": ("b",)}


def test_a_recursive_function_is_compared_in_finite_time():
    text = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = func.call @main(%x) : (tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32> }"""
    plain = text.replace("func.call @main(%x) : (tensor<f32>) ->", "stablehlo.sine %x :")
    assert diff(mlir.read(text), mlir.read(plain)).counts()[:2] == (1, 1)


def test_a_long_chain_needs_no_deep_stack():
    def chain(prefix):
        lines = [f"{prefix}{index + 1} = f32[4] sine({prefix}{index})" for index in range(5000)]
        return module(f"{prefix}0 = f32[4] abs(x)", *lines)

    assert diff(*unrelated(chain("a"), chain("b"))).counts() == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "function",
    [
        jax.nn.leaky_relu,
        lambda x: jax.lax.scan(lambda total, y: (total / 3 + y * x[0], total), x[1], x),
        lambda x: jax.lax.cond(x[0] > 0, jnp.sin, lambda y: jnp.cos(y) + x, x),
        lambda x: (jnp.argsort(x), jnp.where(x > 0, x, x * x), jnp.where(x > 1, x, -x)),
    ],
)
def test_the_export_reads_as_moves(function):
    step = trace(function, X).steps[0]
    changes, after = StepAnalysis(step).diff, step.after.program
    assert set(ops(step.before.program, changes.removed)) <= {"convert"}
    assert set(ops(after, changes.added)) <= {"parameter", "tuple", "get-tuple-element"}
    assert len(changes.moved) + len(changes.added) == len(after.instrs)


def test_the_export_shows_what_it_drops():
    step = trace(lambda x: 1 / (x + 0.0), X).steps[0]
    assert ops(step.before.program, StepAnalysis(step).diff.removed) == ["add", "broadcast", "constant"]


def test_two_compiles_of_one_function_do_not_differ_and_a_disabled_pass_does():
    def function(x):
        return jax.nn.softmax(x / 4) @ jnp.tanh(x)

    first, second = trace(function, X), trace(function, X)
    assert diff(first.final.program, second.final.program).counts() == (0, 0, 0, 0)
    first = trace(lambda x: jnp.tanh(x / 4), X)
    before, after = first.final.program, execute.compile(first, disable=["algsimp"]).final.program
    changes = diff(before, after)
    assert "multiply" in ops(before, changes.removed)
    assert "divide" in ops(after, changes.added)
    assert "tanh" not in ops(after, changes.added)


def test_a_pattern_pass_is_diffed_exactly_as_recorded():
    @rewrite.pattern("sine")
    def rebuild(op, b):
        return b.hlo.sine(*op.operands) if op.name == "a" else None

    (step,) = rewrite.apply(trace_of(hlo.read(module("ROOT a = f32[4] sine(x)"))), [registry.resolve(rebuild)]).steps
    changes = StepAnalysis(step).diff
    assert changes.removed == ("a",)
    assert changes.replaced == {"a": changes.added[0]}


def test_a_cached_diff_keeps_no_program_alive():
    text = module("ROOT a = f32[4] sine(x)")
    step = StepRecord("pass", Snapshot(lambda: hlo.read(text)), Snapshot(lambda: hlo.read(text)), "xla")
    changes, program = StepAnalysis(step).diff, weakref.ref(step.before.program)
    for _ in range(20):
        assert Snapshot(lambda: hlo.read(text)).program
    gc.collect()
    assert program() is None
    assert StepAnalysis(step).diff is changes


def test_a_step_and_its_analyses_are_released_without_the_garbage_collector():
    before, after = map(Snapshot.of, snapshots(module("ROOT a = f32[4] sine(x)"), module("ROOT b = f32[4] abs(x)")))
    step = StepRecord("pass", before, after, "xla")
    assert [rewrite.kind for rewrite in StepAnalysis(step).inferred] == ["replace"]
    changes = weakref.ref(StepAnalysis(step).diff)
    del step
    assert changes() is None


def random_lines(rng, size):
    lines, names = [], ["x"]
    for index in range(size):
        op, arity = rng.choice([("sine", 1), ("negate", 1), ("add", 2), ("subtract", 2), ("multiply", 2)])
        operands = [names[-1], *rng.choices(names, k=arity - 1)]
        lines.append(f"n{index} = f32[4] {op}({', '.join(rng.sample(operands, arity))})")
        names.append(f"n{index}")
    return lines


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_any_shuffle_of_names_is_no_change(seed, size):
    rng = random.Random(seed)
    text = module(*random_lines(rng, size))
    order = rng.sample(range(size), size)
    changes = diff(*unrelated(text, re.sub(r"\bn(\d+)", lambda found: f"n{order[int(found[1])]}", text)))
    assert changes.counts() == (0, 0, 0, 0)
    assert all(changes.forward[f"n{index}"] == f"n{order[index]}" for index in range(size))


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([snapshots, unrelated]))
def test_one_op_swapped_anywhere_is_one_change(seed, size, read):
    rng = random.Random(seed)
    lines = random_lines(rng, size)
    index = rng.randrange(size)
    edited = [*lines]
    edited[index] = re.sub(r"\w+\(", "maximum(" if "," in lines[index] else "cosine(", lines[index])
    changes = diff(*read(module(*lines), re.sub(rf"\bn{index}\b", "new", module(*edited))))
    assert (changes.removed, changes.added, changes.moved) == ((f"n{index}",), ("new",), ())


@given(st.integers(0, 10**6), st.sampled_from([snapshots, unrelated]))
def test_any_two_programs_are_accounted_for(seed, read):
    rng = random.Random(seed)
    before, after = read(*(module(*random_lines(rng, rng.randint(1, 30))) for _ in range(2)))
    step = StepRecord("diff", Snapshot.of(before), Snapshot.of(after), "xla")
    changes, groups = StepAnalysis(step).diff, StepAnalysis(step).inferred
    assert sorted([*changes.forward, *changes.removed]) == sorted(before.instrs)
    assert sorted([*changes.backward, *changes.added]) == sorted(after.instrs)
    assert all(before.instrs[old].op == after.instrs[new].op for new, old in changes.backward.items())
    assert sorted(name for group in groups for name in group.removed) == sorted(changes.removed)
    later = [name for group in groups for name in (*group.added, *group.changed)]
    assert sorted(later) == sorted((*changes.added, *changes.changed, *changes.moved))
    assert all(map(describe, groups))


def test_the_order_of_keys_in_a_backend_config_is_no_change():
    text = "HloModule m\nENTRY e {\n x = f32[] parameter(0)\n ROOT y = f32[] negate(x), backend_config=%s\n}"
    a, b, c = (hv.load(text % config).final for config in ('{"a":1,"b":2}', '{"b":2,"a":1}', '{"b":1,"a":2}'))
    assert not hv.diff(a, b).diff.changed
    assert hv.diff(a, c).diff.changed


def test_a_title_between_two_compiles_is_about_the_match_and_not_a_namesake():
    text = """HloModule m\nENTRY e {{
      x = f32[4] parameter(0)
      {0} = f32[4,2]{2} broadcast(x), dimensions={{0}}
      {1} = f32[4,9]{{1,0}} broadcast(x), dimensions={{0}}
      ROOT t = (f32[4,2], f32[4,9]) tuple({0}, {1})\n}}"""
    a, b = hv.load(text.format("p", "q", "{1,0}")).final, hv.load(text.format("q", "p", "{0,1}")).final
    (rewrite,) = hv.diff(a, b).rewrites
    assert "from {1,0} to {0,1}" in str(rewrite)
