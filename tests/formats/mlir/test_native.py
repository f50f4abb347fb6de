import inspect
import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir
from hlo_viz.formats.mlir import native

V = "tensor<2xf32>"
CALLER = f"""
func.func @main(%x: {V}) -> {V} {{
  %two = stablehlo.constant dense<2.0> : {V}
  %a = stablehlo.multiply %x, %two : {V}
  %b = stablehlo.multiply %x, %two : {V}
  %sum = stablehlo.add %a, %b : {V}
  %once = call @leaf(%sum) : ({V}) -> {V}
  %twice = call @leaf(%once) : ({V}) -> {V}
  return %twice : {V}
}}
func.func private @leaf(%y: {V}) -> {V} {{
  %tan = chlo.sinh %y : {V} -> {V}
  return %tan : {V}
}}"""


def model(params, x):
    with jax.named_scope("layer"):
        y = x * params["w"]
    y = jax.lax.fori_loop(0, 3, lambda i, carry: jax.nn.relu(carry), y)
    return jnp.sort(y), jnp.linalg.cholesky(jnp.outer(y, y))


@pytest.fixture(scope="module")
def lowered():
    return jax.jit(model).lower({"w": np.float32(2)}, np.ones(3, np.float32))


def test_jaxs_module_keeps_its_meaning_scopes_and_lines(lowered, meaning):
    program = mlir.from_module(lowered.compiler_ir())
    generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    generic = re.sub(r"(arg|res)_attrs = \[[{}, ]*\], ", "", generic)  # Lists of no attributes are not kept.
    assert meaning(mlir.write(program)) == meaning(mlir.write_generic(program)) == meaning(generic)
    assert (program.name, program.main.params) == ("jit_model", ("params.w", "x"))
    product = program.instr("multiply.1")
    assert product.scope == "jit(model)/layer/mul"
    assert product.source == (__file__, inspect.getsourcelines(model)[1] + 2)
    assert mlir.read(mlir.write(program)).instrs == program.instrs


def test_jaxs_own_text_reads_with_the_same_sources(lowered, meaning):
    program = mlir.read(lowered.as_text(debug_info=True))
    assert meaning(mlir.write(program)) == meaning(lowered.as_text())
    assert {instr.source for instr in program.instrs.values()} == {
        instr.source for instr in mlir.from_module(lowered.compiler_ir()).instrs.values()
    }


def test_what_a_pass_leaves_alone_is_the_same_object():
    before = mlir.read(CALLER)
    after = mlir.run_passes(before, "cse")
    assert before.instrs.keys() - after.instrs.keys() == {"b"}
    assert [name for name, instr in after.instrs.items() if instr is not before.instr(name)] == ["sum"]
    assert after.bodies["leaf"] is before.bodies["leaf"]
    assert mlir.run_passes(after, "cse") is after


def test_inline_inlines_and_one_copy_keeps_the_name():
    before = mlir.read(CALLER)
    after = mlir.run_passes(before, "inline")
    assert list(after.bodies) == ["main"]
    copies = [instr for instr in after.instrs.values() if instr.op == "chlo.sinh"]
    assert [copy.name for copy in copies] == ["tan", "sinh.1"]
    assert {copy.source for copy in copies} == {before.instr("tan").source}


def test_a_pass_on_functions_runs_by_name_and_its_ops_inherit_the_source():
    before = mlir.read(CALLER)
    after = mlir.run_passes(before, "chlo-legalize-to-stablehlo,symbol-dce")
    made = [instr for name, instr in after.instrs.items() if name not in before.instrs]
    assert len(made) > 3
    assert {instr.source for instr in made} == {before.instr("tan").source}


def test_a_private_entry_is_not_dead_code():
    program = mlir.read(CALLER, entry="leaf")
    assert mlir.run_passes(program, "symbol-dce") is program


def test_an_unknown_pass_is_named():
    with pytest.raises(HloVizError, match="cannot run the pass 'no-such'"):
        mlir.run_passes(mlir.read(CALLER), "no-such")


def test_the_verifier_names_the_line_of_the_users_text():
    with pytest.raises(HloVizError, match=r"expected 2 operands.*%sum \(line 6\)"):
        mlir.verify(mlir.read(CALLER.replace("add %a, %b", "add %a")))


def test_a_rejection_of_unranked_types_says_what_to_do():
    unranked = CALLER.replace(f"stablehlo.constant dense<2.0> : {V}", f"stablehlo.abs %x : {V}")
    with pytest.raises(HloVizError, match=r"give the function's arguments a rank"):
        mlir.run_passes(mlir.read(unranked.replace(V, "tensor<*xf32>")), "cse")


def test_a_crash_in_mlir_is_an_error(monkeypatch):
    call = native.worker.call
    monkeypatch.setattr(native.worker, "call", lambda *_: call(os.abort))
    with pytest.raises(HloVizError, match="MLIR crashed on this module in cse"):
        mlir.run_passes(mlir.read(CALLER), "cse")
