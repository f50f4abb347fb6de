import os
import random
import shutil
import subprocess
import sys

import pytest

import hlo_viz as hv

START = 1_700_000_000
SHORT, LONG = ["cse", "fusion"], ["algsimp", "cse", "dce", "fusion"]


def run(folder, op, passes, at, *, module="module_0001.jit_f", finishes=True, tick=0.01):
    """Writes files in XLA's order. Each of them holds `op`, and each pass adds a constant."""
    names = ["before_optimizations"]
    for number, (after, before) in enumerate(zip(["pipeline-start", *passes], [*passes, "pipeline-end"])):
        names += [f"{number:04}.main.after_{after}.before_{before}"] if passes else []
    names += ["cpu_after_optimizations"]
    folder.mkdir(exist_ok=True)
    for index, name in enumerate(names if finishes is True else names[:finishes]):
        count = min(max(index - 1, 0), len(passes))
        constants = "".join(f"  c{n} = f32[] constant({n})\n" for n in range(count))
        path = folder / f"{module}.{name}.txt"
        path.write_text(f"HloModule f\nENTRY e {{\n  x = f32[] parameter(0)\n{constants}  ROOT y = f32[] {op}(x)\n}}\n")
        os.utime(path, (START + at + index * tick,) * 2)


def roots(trace):
    return {module.node("y").op for module in (trace.initial, *(step.after for step in trace.steps))}


def passes(trace):
    return [step.name for step in trace.steps]


def shuffle_times(folder, seed):
    paths = sorted(folder.iterdir())
    if seed:
        random.Random(seed).shuffle(paths)
    for index, path in enumerate(paths):
        os.utime(path, (START + index * 0.001,) * 2)


def test_two_real_runs_are_not_spliced(tmp_path):
    flags = f"--xla_dump_to={tmp_path} --xla_dump_hlo_pass_re=.*"
    for body in "jnp.floor(x / 41.) + jnp.sin(x)", "jnp.exp(x) * 3":
        script = f"import jax, jax.numpy as jnp, numpy as np\ndef f(x): return {body}\njax.jit(f)(np.ones(8, 'f'))"
        subprocess.run([sys.executable, "-c", script], env={**os.environ, "XLA_FLAGS": flags}, check=True)
    trace = hv.load(tmp_path)
    assert not any(node.op == "sine" for step in trace.steps for node in step.after.nodes)
    assert "fusion" in passes(trace)
    assert ["This is the latest" in note for note in trace.notes] == [True]


@pytest.mark.parametrize("form", [None, "zip", "gztar"])
@pytest.mark.parametrize(("first", "second"), [(LONG, SHORT), (SHORT, LONG), (LONG, [])])
def test_a_shorter_or_longer_second_run_is_shown_alone(tmp_path, first, second, form):
    run(tmp_path / "dump", "sine", first, 0)
    run(tmp_path / "dump", "tan", second, 10)
    trace = hv.load(shutil.make_archive(tmp_path / "packed", form, tmp_path / "dump") if form else tmp_path / "dump")
    assert (roots(trace), passes(trace)) == ({"tan"}, second)
    assert "This is the latest" in trace.notes[0]


def test_a_second_run_that_crashed_does_not_end_as_the_first_did(tmp_path):
    run(tmp_path, "sine", LONG, 0)
    run(tmp_path, "tan", LONG, 10, finishes=3)
    trace = hv.load(tmp_path)
    assert (roots(trace), passes(trace)) == ({"tan"}, ["algsimp"])
    assert "ends before optimisation did" in trace.notes[1]


def test_runs_that_cannot_be_told_apart_show_no_single_passes(tmp_path):
    run(tmp_path, "sine", LONG, 0, tick=0)
    run(tmp_path, "tan", SHORT, 0, tick=0)
    trace = hv.load(tmp_path)
    assert (roots(trace), passes(trace)) == ({"tan"}, ["optimizations"])
    assert ["do not tell them apart" in note for note in trace.notes] == [True]


@pytest.mark.parametrize("seed", range(20))
def test_a_copy_in_any_order_keeps_one_run_whole_and_never_splices_two(tmp_path, seed):
    run(tmp_path, "sine", LONG, 0)
    shuffle_times(tmp_path, seed)
    assert (passes(hv.load(tmp_path)), hv.load(tmp_path).notes) == (LONG, [])
    run(tmp_path, "tan", SHORT, 10)
    shuffle_times(tmp_path, seed)
    assert roots(hv.load(tmp_path)) == {"tan"}


@pytest.mark.parametrize("other", ["module_0001.jit_g", "module_0002.jit_f"])
def test_a_module_that_only_an_earlier_run_dumped_is_opened_only_by_name(tmp_path, other):
    run(tmp_path, "sine", LONG, 0, module=other)
    run(tmp_path, "tan", SHORT, 10)
    assert roots(hv.load(tmp_path)) == roots(hv.load(tmp_path, entry="jit_f")) == {"tan"}
    assert "Earlier runs left 1 more" in hv.load(tmp_path).notes[0]
    earlier = hv.load(tmp_path, entry=other)
    assert (roots(earlier), "An earlier run left" in earlier.notes[0]) == ({"sine"}, True)


def test_modules_that_threads_compiled_out_of_order_are_of_one_run(tmp_path):
    run(tmp_path, "sine", LONG, 0, module="module_0002.jit_g", tick=1)
    run(tmp_path, "tan", SHORT, 1)
    assert roots(hv.load(tmp_path)) == {"sine"}
