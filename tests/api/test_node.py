"""A node's users and its parent."""

import jax.numpy as jnp
import numpy as np

import hlo_viz as hv

HLO = """HloModule m
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT s = f32[] add(a, b)
}
ENTRY e {
  x = f32[4] parameter(0)
  zero = f32[] constant(0)
  square = f32[4] multiply(x, x)
  first = f32[] reduce(x, zero), dimensions={0}, to_apply=sum
  second = f32[] reduce(square, zero), dimensions={0}, to_apply=sum
  ROOT r = f32[] divide(first, second)
}"""
MLIR = """func.func @main(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %two:2 = stablehlo.optimization_barrier %x, %x : tensor<f32>, tensor<f32>
  %r = "stablehlo.if"(%p) ({
    %s = stablehlo.sine %two#0 : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }, {
    %c = stablehlo.cosine %two#1 : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<i1>) -> tensor<f32>
  return %r : tensor<f32>
}"""


def names(nodes):
    return [node.name for node in nodes]


def test_a_node_lists_each_user_once_and_has_the_first_caller_as_its_parent():
    module = hv.load(HLO).initial
    assert names(module.node("x").users) == ["square", "first"]
    assert module.node("r").users == ()
    assert (module.node("s").parent, module.node("x").parent) == (module.node("first"), None)


def test_each_result_has_its_own_users_and_they_may_be_in_a_region():
    module = hv.load(MLIR).initial
    two = module.node("two")
    assert [names(node.users) for node in (two, *two.results)] == [["s", "c"], ["s"], ["c"]]
    assert module.node("c").parent == module.node("r")


def test_one_line_guards_a_fusion():
    final = hv.trace(lambda x: jnp.tanh(jnp.sin(x)), np.ones(4, "f")).final
    sine, tanh = (next(node for node in final.nodes if node.op == op) for op in ("sine", "tanh"))
    assert sine.parent == tanh.parent and tanh.parent.op == "fusion" and sine.users == (tanh,)
    for node in final.nodes:
        assert all(node in operand.users for operand in node.operands)


def test_a_pattern_sees_users_and_parents_as_they_are_while_it_builds():
    seen = []

    @hv.pattern("add")
    def rewrite(op, b):
        new = b.hlo.maximum(*op.operands)
        seen.append((op.parent.name, new.parent.name, [user.op for user in op.operands[0].users]))
        return new

    hv.load(HLO).apply(rewrite)
    assert seen == [("first", "first", ["add", "maximum"])]
