"""Compiling for a GPU that is not there, and using the trace."""

import os
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz import cli
from hlo_viz.xla import gpus, targets
from tests.gpu import programs


def bucket(x):
    return jnp.floor(x / 41.0)


def python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")} | variables
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)


def dump(trace, folder):
    """A copy of the files that XLA wrote for the trace, as a colleague would send them."""
    return shutil.copytree(trace.final._record.snapshot._build.args[0].parent, folder)


@pytest.fixture(scope="module")
def on_cpu():
    return hv.trace(bucket, np.float32([41, 100]))


@pytest.fixture(scope="module")
def on_h100(on_cpu, cuda_plugin):
    return on_cpu.compile(target="h100")


def test_without_the_plugin_the_error_says_how_to_install_it(on_cpu, monkeypatch):
    monkeypatch.setattr(targets, "_PLUGINS", ("no-such-plugin",))
    with pytest.raises(hv.HloVizError, match=r"pip install 'hlo-viz\[cuda-compile\]'"):
        on_cpu.compile(target="h100")


@pytest.mark.parametrize("target", ["h900", "h100x0", "", "tpu", 4])
def test_an_unknown_target_is_refused_with_the_known_ones(on_cpu, target):
    with pytest.raises(hv.HloVizError, match="a100, h100, b200, cpu"):
        on_cpu.compile(target=target)


def test_a_path_that_describes_no_gpu_is_refused(on_cpu, tmp_path):
    with pytest.raises(hv.HloVizError, match=r"has no gpu_target_config\.pbtxt"):
        on_cpu.compile(target=tmp_path)
    with pytest.raises(hv.HloVizError, match="does not describe an NVIDIA GPU"):
        on_cpu.compile(target=__file__)


def test_the_trace_says_what_it_was_compiled_for(on_h100):
    assert "NVIDIA H100" in repr(on_h100)
    assert "not autotuned" in on_h100.notes[0]
    assert on_h100.compile(target="cpu").notes == []
    with pytest.raises(hv.HloVizError, match="H100 80GB HBM3 without that device"):
        on_h100.final.run(np.float32([1, 2]), optimize=True)


def test_the_readmes_example_works_on_a_gpus_trace(on_h100, tmp_path):
    (rewrite,) = on_h100["algsimp"].rewrites
    assert (str(rewrite), rewrite.origin) == ("divide(x, 41) → multiply(x, ≈0.0244)", "log")
    report = on_h100.verify()
    assert (report.outcome, report.step.index) == ("rounding", on_h100["algsimp"].index)
    report.shrink().to_script(tmp_path / "bug.py")
    assert subprocess.run([sys.executable, tmp_path / "bug.py"], capture_output=True).returncode == 1
    assert "Code generation was not checked" in str(on_h100.verify(np.float32([40, 100])))


def test_a_what_if_stays_on_the_gpu(on_h100):
    without = on_h100.compile(disable=["algsimp"])
    assert "algsimp" not in without
    assert without["fusion"].name == "priority-fusion"
    assert "divide" in [node.op for node in hv.diff(on_h100.final, without.final).diff.added]
    with pytest.raises(hv.HloVizError, match="Did you mean priority-fusion"):
        on_h100.compile(disable=["priority-fuson"])


def test_a_traced_function_is_lowered_again(cuda_plugin):
    on_cpu = hv.trace(lambda x: jax.lax.platform_dependent(x, cpu=jnp.sin, cuda=jnp.cos), np.float32([0]))
    on_gpu = on_cpu.compile(target="a100")
    assert [each.final.run([0])[0].item() for each in (on_cpu, on_gpu, on_gpu.compile(target="cpu"))] == [0, 1, 0]


def test_loaded_hlo_shows_the_simplifiers_first_run_and_no_wrapper(cuda_plugin):
    text = """ENTRY main { x = f32[4] parameter(0)  minus = f32[4] negate(x)  plus = f32[4] negate(minus)
        c = f32[4] constant({1, 2, 3, 4})  ROOT sum = f32[4] add(plus, c) }"""
    trace = hv.load(text).compile(target="b200")
    assert [node.name for node in trace[0].after.nodes] == ["x", "minus", "plus", "c", "sum"]
    assert {node.name for node in trace["algsimp"].diff.removed} == {"minus", "plus"}
    assert not [node for step in trace.steps for node in step.after.nodes if node.op == "custom-call"]


def test_a_dump_names_its_own_gpu_even_with_fields_that_this_xla_lacks(on_cpu, cuda_plugin, tmp_path):
    folder = dump(on_cpu.compile(target="a100"), tmp_path / "dump")
    (config,) = folder.glob("*gpu_target_config.pbtxt")
    config.write_text(config.read_text().replace("  core_count", "  warp_drives: 2\n  core_count"))
    assert "A100" in repr(hv.load(folder).compile(target=folder))


@pytest.mark.parametrize(("name", "file"), [("a100", "a100_sxm_80"), ("h100", "h100_sxm"), ("b200", "b200")])
def test_our_description_gives_the_same_program_as_xlas_own(name, file, corpus, cuda_plugin):
    start, _ = programs.attention_bf16()
    ours, theirs = (start.compile(target=each).final for each in (name, corpus / "gpu_specs" / f"{file}.txtpb"))
    assert ours.text == theirs.text


def test_verify_names_the_faulty_pass_in_a_sharded_dump(cuda_plugin, tmp_path):
    folder = dump(programs.four_devices()[0].compile(target="h100x4"), tmp_path / "dump")
    assert hv.load(folder).verify().outcome == "same"
    files = sorted(folder.glob("*.0[0-9][0-9][0-9].*.txt"))
    first = next(index for index, file in enumerate(files) if "after_priority-fusion" in file.name)
    for file in *files[first:], *folder.glob("*after_optimizations.txt"):
        file.write_text(file.read_text().replace(" tanh(", " sine("))
    report = hv.load(folder).verify()
    assert (report.outcome, report.culprit.name, report.unchecked) == ("changed", "priority-fusion", [])


def test_a_module_cannot_have_more_devices_than_its_target(cuda_plugin):
    with pytest.raises(hv.HloVizError, match=r"for 4 devices, and the target has 2$"):
        programs.four_devices()[0].compile(target="h100x2")


def test_a_function_with_a_long_name_keeps_every_step(on_h100):
    def named(x):
        return bucket(x)

    named.__name__ = "a" * 150
    trace = hv.trace(named, np.float32([41, 100])).compile(target="h100")
    assert [step.name for step in trace.steps] == [step.name for step in on_h100.steps]


def test_a_saved_trace_keeps_its_steps_and_still_replays(on_h100, tmp_path):
    on_h100.save(tmp_path / "gpu.hlotrace", arguments=True)
    loaded = hv.load(tmp_path / "gpu.hlotrace")
    assert (repr(loaded), loaded.notes) == (repr(on_h100), on_h100.notes)
    assert loaded.verify().outcome == "rounding"


def test_the_command_takes_a_target(on_cpu, cuda_plugin, tmp_path, capsys):
    (tmp_path / "bucket.mlir").write_text(on_cpu.initial.text)
    with pytest.raises(SystemExit, match="0"):
        cli.main(["passes", str(tmp_path / "bucket.mlir"), "--target", "h100"])
    assert "priority-fusion" in capsys.readouterr().out


def test_a_function_that_was_lowered_for_a_topology_takes_the_same_path(cuda_plugin):
    code = f"""
import jax, jax.numpy as jnp, hlo_viz as hv
from jax.experimental.topologies import get_topology_desc
devices = get_topology_desc("", "cuda", target_config={gpus.config_of(gpus.GPUS["h100"])!r}, topology="1x1x2").devices
rows = jax.NamedSharding(jax.sharding.Mesh(devices, "rows"), jax.P("rows"))
t = hv.trace(jax.jit(lambda x: (x / 4).sum()).lower(jax.ShapeDtypeStruct((4,), jnp.float32, sharding=rows)))
print(t.final.run([4, 8, 12, 16])[0], t.verify().outcome, "algsimp" in t, "algsimp" in t.compile(disable=["algsimp"]))
"""
    assert python(code).stdout == "10.0 same True False\n"


def test_the_plugin_does_not_disturb_work_on_the_cpu(cuda_plugin):
    ran = python("import jax; print(jax.numpy.ones(2).sum())")
    # The plugin of jax 0.10 logs that it found no driver, and nothing can turn that off.
    noise = [line for line in ran.stderr.splitlines() if "cuda drivers" not in line and "InitializeLog" not in line]
    assert (ran.stdout, ran.stderr if jax.__version_info__ >= (0, 11) else "".join(noise)) == ("2.0\n", "")


def test_a_function_with_python_callbacks_compiles_for_a_gpu_and_runs_here(cuda_plugin):
    seen = []

    def function(x):
        jax.debug.callback(lambda total: seen.append(float(total)), x.sum())
        return jax.pure_callback(np.sin, x, x) * 2

    x = np.float32([1, 2])
    trace = hv.trace(function, x).compile(target="h100")
    assert "python_gpu_callback" in trace.final.text
    for module in trace.initial, trace.final:
        np.testing.assert_allclose(module.run(x)[0], np.sin(x) * 2, 1e-6)
    assert seen == [3, 3]
