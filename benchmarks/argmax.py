"""The run time of ArgMax when it is lowered to one reduce, against two. It runs optimised, on the default device."""

import numpy as np

import hlo_viz as hv
from benchmarks.measure import report_ratio, start_table

CASES = [((1024, 4096), 1), ((4096, 1024), 0), ((1, 4194304), 1)]


def program(shape: tuple[int, int], axis: int) -> str:
    x, result = f"tensor<{shape[0]}x{shape[1]}xf32>", f"tensor<{shape[1 - axis]}xi32>"
    return f"""func.func @main(%x: {x}) -> {result} {{
      %axis = "tf.Const"() {{value = dense<{axis}> : tensor<i32>}} : () -> tensor<i32>
      %index = "tf.ArgMax"(%x, %axis) : ({x}, tensor<i32>) -> {result}
      return %index : {result}
    }}"""


def main() -> None:
    start_table()
    for shape, axis in CASES:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        trace = hv.load(program(shape, axis))
        modules = [trace.apply(hv.passes.legalize_tf(argmax=form)).final for form in ("one-pass", "two-pass")]
        for module in modules:
            np.testing.assert_array_equal(module.run(x, optimize=True)[0], x.argmax(axis))
        work = f"`f32{list(shape)}` along axis {axis}: one pass, against two"
        report_ratio(work, *(1e3 * module.time(x) for module in modules), unit="ms")


if __name__ == "__main__":
    main()
