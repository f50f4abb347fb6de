import jax
import jax.numpy as jnp
import pytest
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

import hlo_viz as hv
from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir
from hlo_viz.jaxlib_api import mlir_context

S = "tensor<f32>"
PIPELINE = "builtin.module(func.func(cse),sccp,symbol-dce)"
MODULE = "".join(
    f"""func.func {visibility} @{name}(%x: {S}) -> {S} {{
      %0 = stablehlo.sine %x : {S}
      %1 = stablehlo.sine %x : {S}
      %2 = stablehlo.add %0, %1 : {S}
      %3 = stablehlo.negate %2 : {S}
      return %3 : {S}
    }}\n"""
    for visibility, name in (("", "main"), ("private", "unused"))
)


def run_with(**printing):
    with mlir_context():
        manager = passmanager.PassManager.parse(PIPELINE)
        manager.enable_ir_printing(**printing)
        manager.run(ir.Module.parse(MODULE).operation)


def sizes(record):
    return [len(record.initial.program.instrs), *((s.name, len(s.after.program.instrs)) for s in record.steps)]


@pytest.mark.parametrize("module_scope", [False, True])
def test_a_log_of_both_sides_has_a_step_for_each_change(capfd, module_scope):
    run_with(print_before_all=True, print_after_all=True, print_module_scope=module_scope)
    by_function = [("cse", 11)] if module_scope else []
    assert sizes(mlir.load(capfd.readouterr().err)) == [12, *by_function, ("cse", 10), ("symbol-dce", 5)]


def test_a_log_of_results_starts_after_the_first_pass_and_says_so(capfd):
    run_with(print_after_all=True)
    text = capfd.readouterr().err
    record = mlir.load(text)
    assert sizes(record) == [10, ("symbol-dce", 5)]
    assert "starts after cse" in record.notes[0]
    assert mlir.entries(text) == ["main", "unused"]


def test_in_a_log_of_inputs_a_change_belongs_to_the_pass_before(capfd):
    run_with(print_before_all=True, print_after_all=False)
    record = mlir.load(capfd.readouterr().err)
    assert sizes(record) == [12, ("cse", 10)]
    assert "ends before the result of symbol-dce" in record.notes[0]


def test_a_tree_is_read_in_order_and_nodes_keep_their_names_through_renumbering(tmp_path):
    run_with(print_before_all=True, print_after_all=True, tree_printing_dir_path=str(tmp_path))
    assert mlir.is_tree(tmp_path)
    record = mlir.load_tree(tmp_path)
    assert sizes(record) == [12, ("cse", 10), ("symbol-dce", 5)]
    before, after = record.steps[0].before.program, record.steps[0].after.program
    assert after.instr("3") is before.instr("3")
    assert after.instr("2").op == "stablehlo.add"


@pytest.mark.parametrize(
    ("banner", "name"),
    [
        ("// -----// IR Dump After CSEPass: cse{a=b c=(d)} //----- //", "cse"),
        ("// -----// IR Dump After Inliner (inline) ('builtin.module' operation: @m) //----- //", "inline"),
        ("// -----// IR Dump After Lower Failed (lower) //----- //", "lower"),
        ("// *** IR Dump After Canonicalizer ***", "Canonicalizer"),
    ],
)
def test_banners_of_every_age_name_the_pass(banner, name):
    text = f"{banner}\nmodule {{ {MODULE} }}\nchatter\n{banner}\nmodule {{ {MODULE.replace('sine', 'cosine')} }}\n"
    record = mlir.load(text)
    assert [step.name for step in record.steps] == [name]
    assert ("lower failed." in record.notes) == ("Failed" in banner)


def test_a_bad_dump_costs_only_its_own_snapshot():
    dumps = [MODULE, MODULE.replace("%0, %1", "%0, %9"), "???", MODULE.replace("sine", "cosine")]
    record = mlir.load("".join(f"// *** IR Dump After P{n} ***\nmodule {{ {d} }}\n" for n, d in enumerate(dumps)))
    with pytest.raises(HloVizError, match=r"line 21: %9 is not defined"):
        _ = record.steps[0].after.program
    assert "A dump of P2 is left out" in record.notes[-1]
    assert record.final.program.instr("3").op == "stablehlo.negate"


def test_a_debug_log_with_no_pass_dumps_is_refused_with_the_flag():
    with pytest.raises(HloVizError, match=r"no pass dumps.*--mlir-print-ir-after-all"):
        mlir.load("Load new dialect in Context builtin\n// *** IR Dump After Pattern Application ***\n" + MODULE)


def test_every_snapshot_of_the_corpus_logs_opens(corpus):
    folder = corpus / "mlir_logs"
    records = [mlir.load_tree(folder / "llcompiler_tree_dir")]
    records.append(mlir.load((folder / "llcompiler_9417c27_log.mlir").read_text()))
    for record in records:
        assert len(record.steps) > 5
        for program in (step.after.program for step in record.steps):
            assert len(mlir.read(mlir.write(program)).instrs) == len(program.instrs)
    with pytest.raises(HloVizError, match="no pass dumps"):
        mlir.load((folder / "llcompiler_d41e5e5_log.mlir").read_text())


@pytest.mark.parametrize("whole_modules", [False, True])
def test_a_log_cut_anywhere_blames_no_pass_for_what_is_missing(capfd, whole_modules):
    run_with(print_before_all=True, print_after_all=True, print_module_scope=whole_modules)
    log = capfd.readouterr().err
    _, *whole = sizes(mlir.load(log))
    for end in range(log.index("IR Dump After"), len(log), 37):
        record = mlir.load(log[:end])
        assert {step.name for step in record.steps} <= {name for name, _ in whole}, end
        assert all(step.after.program.main.root for step in record.steps), end
    cut = log[: log.rindex("stablehlo.add")]
    assert f"symbol-dce is cut short at line {len(cut.splitlines())}." in mlir.load(cut).notes[0]


@pytest.mark.parametrize(
    ("function", "expanded"),
    [(lambda x, y: jnp.sinh(x) * y + x, 1), (lambda x, y: jnp.sinh(jnp.exp(jnp.sinh(x) * y)) + x, 2)],
)
def test_an_expansion_in_a_log_leaves_the_users_own_ops_alone(capfd, function, expanded):
    stablehlo.register_stablehlo_passes()
    text = jax.jit(function).lower(jnp.ones(4), jnp.ones(4)).as_text()
    with mlir_context():
        passes = passmanager.PassManager.parse("builtin.module(cse,func.func(chlo-legalize-to-stablehlo))")
        passes.enable_ir_printing(print_after_all=True)
        passes.run(ir.Module.parse(text).operation)
    trace = hv.load(capfd.readouterr().err)
    rewrites = trace.steps[-1].rewrites
    assert [[node.op for node in rewrite.removed] for rewrite in rewrites] == [["chlo.sinh"]] * expanded
    for rewrite in rewrites:
        assert "select" in str(rewrite)
        assert trace.final.node(trace.history(rewrite.removed[0]).end[0]).op == "stablehlo.select"
    product = next(node for node in trace.initial.nodes if node.op == "stablehlo.multiply")
    assert trace.final.node(product.name).operands[1].name == product.operands[1].name
