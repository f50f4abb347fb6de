"""Random programs, run through XLA: no known element may differ, and no value may lie outside its bounds."""

import math
import os
import random
from typing import NamedTuple

import numpy as np
import pytest

from hlo_viz.ir.syntax.hlo_attributes import encode_literal
from hlo_viz.ir.types import NUMPY_DTYPES
from hlo_viz.values import infer
from hlo_viz.xla.run import run

SEEDS = int(os.environ.get("HLO_VIZ_SEEDS", 4))
COMPUTATIONS = """
mix { mix_a = s32[] parameter(0); mix_b = s32[] parameter(1); mix_c = s32[] parameter(2)
      mix_d = s32[] subtract(mix_a, mix_b); ROOT mix_r = s32[] maximum(mix_d, mix_c) }
double { double_a = s32[] parameter(0); ROOT double_r = s32[] add(double_a, double_a) }
seven { seven_a = s32[] parameter(0); ROOT seven_r = s32[] constant(7) }
flip { flip_a = s32[] parameter(0); ROOT flip_r = s32[] negate(flip_a) }
less { less_a = s32[] parameter(0); less_b = s32[] parameter(1); less_c = s32[] parameter(2)
       less_d = s32[] parameter(3); ROOT less_r = pred[] compare(less_a, less_b), direction=LT }
argmax { arg_a = s32[] parameter(0); arg_i = s32[] parameter(1); arg_b = s32[] parameter(2); arg_j = s32[] parameter(3)
         arg_p = pred[] compare(arg_a, arg_b), direction=GE; arg_v = s32[] select(arg_p, arg_a, arg_b)
         arg_k = s32[] select(arg_p, arg_i, arg_j); ROOT arg_r = (s32[], s32[]) tuple(arg_v, arg_k) }
"""
BINARY = {
    "s32": "add add subtract subtract multiply divide remainder minimum maximum and or xor shift-right-logical",
    "f32": "add subtract multiply divide minimum maximum",
    "pred": "and or xor",
}
UNARY = {"s32": "negate abs sign not", "f32": "negate abs floor tanh sqrt exponential", "pred": "not"}


class Value(NamedTuple):
    name: str
    dtype: str
    shape: tuple

    @property
    def type(self):
        return f"{self.dtype}[{listed(self.shape)}]"

    def __str__(self):
        return self.name


def listed(items):
    return ",".join(map(str, items))


class Generator:
    def __init__(self, seed):
        self.random, self.numpy = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.values, self.params = [], [], []

    def emit(self, dtype, shape, text):
        self.values.append(Value(f"v{len(self.lines)}", dtype, tuple(shape)))
        self.lines.append(f"{self.values[-1]} = {self.values[-1].type} {text}")
        return self.values[-1]

    def array(self, dtype, shape, wild=0.0):
        array = self.numpy.integers(-4, 7, shape).astype(NUMPY_DTYPES[dtype])
        extremes = {"s32": [2**31 - 1, -(2**31), 1000], "f32": [np.nan, np.inf, -0.0, 0.3], "pred": [False]}[dtype]
        extreme = self.numpy.choice(np.array(extremes, array.dtype), shape)
        return np.where(self.numpy.random(shape) < (0.5 if dtype == "pred" else wild), extreme, array)

    def constant(self, dtype, shape):
        return self.emit(dtype, shape, f"constant({encode_literal(self.array(dtype, shape, 0.03))})")

    def fresh(self, dtype, shape):
        kind = self.random.choice(["constant"] * 3 + ["splat", "iota", "parameter", "bounded", "bounded"])
        if kind == "splat":
            return self.emit(dtype, shape, f"broadcast({self.pick(dtype, ())}), dimensions={{}}")
        if kind == "iota" and shape and dtype != "pred":
            return self.emit(dtype, shape, f"iota(), iota_dimension={self.random.randrange(len(shape))}")
        if kind in ("constant", "iota"):
            return self.constant(dtype, shape)
        self.params.append(self.emit("s32" if kind == "bounded" else dtype, shape, f"parameter({len(self.params)})"))
        if kind == "parameter":
            return self.params[-1]
        param, low, high = self.params[-1], self.constant("s32", shape), self.constant("s32", shape)
        return self.emit(dtype, shape, f"convert({self.emit('s32', shape, f'clamp({low}, {param}, {high})')})")

    def pick(self, dtype=None, shape=None, ranks=range(4)):
        dtype = dtype or self.random.choice(["s32", "s32", "s32", "f32", "pred"])
        fitting = [v for v in self.values if v.dtype == dtype and shape in (None, v.shape) and len(v.shape) in ranks]
        fitting = [value for value in fitting if math.prod(value.shape) < 100]
        if fitting and self.random.random() < 0.8:
            return self.random.choice(fitting[-5:])
        if shape is None:
            shape = tuple(self.random.randint(1, 4) for _ in range(self.random.choice(ranks)))
        return self.fresh(dtype, shape)

    def unary(self):
        x = self.pick()
        self.emit(x.dtype, x.shape, f"{self.random.choice(UNARY[x.dtype].split())}({x})")

    def binary(self):
        x = self.pick()
        self.emit(
            x.dtype, x.shape, f"{self.random.choice(BINARY[x.dtype].split())}({x}, {self.pick(x.dtype, x.shape)})"
        )

    def compare(self):
        x = self.pick(self.random.choice(["s32", "f32"]))
        direction = self.random.choice(["LT", "LE", "EQ", "NE", "GT", "GE"])
        self.emit("pred", x.shape, f"compare({x}, {self.pick(x.dtype, x.shape)}), direction={direction}")

    def convert(self):
        x = self.pick()
        self.emit(self.random.choice(["s32", "f32", "pred"]), x.shape, f"convert({x})")

    def select(self):
        x = self.pick()
        self.emit(x.dtype, x.shape, f"select({self.pick('pred', x.shape)}, {x}, {self.pick(x.dtype, x.shape)})")

    def broadcast(self):
        x = self.pick(ranks=range(3))
        axis = self.random.randint(0, len(x.shape))
        shape = (*x.shape[:axis], self.random.randint(1, 3), *x.shape[axis:])
        kept = listed(other for other in range(len(shape)) if other != axis)
        self.emit(x.dtype, shape, f"broadcast({x}), dimensions={{{kept}}}")

    def transpose(self):
        x = self.pick(ranks=[2, 3])
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        self.emit(x.dtype, [x.shape[axis] for axis in order], f"transpose({x}), dimensions={{{listed(order)}}}")

    def reshape(self):
        x, shape = self.pick(), []
        for _ in range(self.random.randint(0, 2)):
            left = math.prod(x.shape) // math.prod(shape)
            shape.append(self.random.choice([size for size in range(1, left + 1) if left % size == 0]))
        self.emit(x.dtype, [*shape, math.prod(x.shape) // math.prod(shape)], f"reshape({x})")

    def reverse(self):
        x = self.pick(ranks=[1, 2, 3])
        self.emit(x.dtype, x.shape, f"reverse({x}), dimensions={{{self.random.randrange(len(x.shape))}}}")

    def slice(self):
        x = self.pick(ranks=[1, 2, 3])
        starts = [self.random.randrange(size) for size in x.shape]
        spans = [
            range(a, self.random.randint(a + 1, size), self.random.randint(1, 2)) for a, size in zip(starts, x.shape)
        ]
        text = listed(f"[{span.start}:{span.stop}:{span.step}]" for span in spans)
        self.emit(x.dtype, map(len, spans), f"slice({x}), slice={{{text}}}")

    def concatenate(self):
        x = self.pick(ranks=[1, 2, 3])
        axis = self.random.randrange(len(x.shape))
        shape = [size * (1 + (other == axis)) for other, size in enumerate(x.shape)]
        self.emit(x.dtype, shape, f"concatenate({x}, {self.pick(x.dtype, x.shape)}), dimensions={{{axis}}}")

    def pad(self):
        x = self.pick(ranks=[1, 2])
        configs = [(self.random.randint(-1, 2), self.random.randint(-1, 2), self.random.randint(0, 1)) for _ in x.shape]
        shape = [low + high + size + (size - 1) * gap for (low, high, gap), size in zip(configs, x.shape)]
        padding = "x".join("_".join(map(str, config)) for config in configs)
        if min(shape) > 0:
            self.emit(x.dtype, shape, f"pad({x}, {self.pick(x.dtype, ())}), padding={padding}")

    def dynamic_slice(self):
        x = self.pick(ranks=[1, 2])
        shape, starts = [self.random.randint(1, size) for size in x.shape], [self.pick("s32", ()) for _ in x.shape]
        self.emit(x.dtype, shape, f"dynamic-slice({x}, {listed(starts)}), dynamic_slice_sizes={{{listed(shape)}}}")

    def dynamic_update_slice(self):
        x = self.pick(ranks=[1, 2])
        update = self.pick(x.dtype, tuple(self.random.randint(1, size) for size in x.shape))
        starts = listed(self.pick("s32", ()) for _ in x.shape)
        self.emit(x.dtype, x.shape, f"dynamic-update-slice({x}, {update}, {starts})")

    def gather(self):
        x = self.pick(ranks=[2])
        rows, width = x.shape[0], self.random.randint(1, x.shape[1])
        indices, numbers = self.random.choice(
            [
                ((rows,), "collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1"),
                ((rows, 2), "collapsed_slice_dims={0}, start_index_map={1,0}, index_vector_dim=1"),
                ((2, rows), "collapsed_slice_dims={0}, start_index_map={0,1}, index_vector_dim=0"),
                (
                    (rows, 1),
                    "collapsed_slice_dims={}, start_index_map={1}, operand_batching_dims={0}, "
                    "start_indices_batching_dims={0}, index_vector_dim=1",
                ),
            ]
        )
        text = f"gather({x}, {self.pick('s32', indices)}), offset_dims={{1}}, {numbers}, slice_sizes={{1,{width}}}"
        self.emit(x.dtype, (rows, width), text)

    def reduce(self):
        x = self.pick(ranks=[1, 2, 3])
        choices = {
            "s32": [("add", 0), ("maximum", -2), ("minimum", 2**31 - 1)],
            "f32": [("add", 0), ("maximum", "-inf")],
            "pred": [("or", "false"), ("and", "true")],
        }
        op, identity = self.random.choice(choices[x.dtype])
        axes = sorted(self.random.sample(range(len(x.shape)), self.random.randint(1, len(x.shape))))
        init = self.emit(x.dtype, (), f"constant({identity})")
        shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
        self.emit(x.dtype, shape, f"reduce({x}, {init}), dimensions={{{listed(axes)}}}, to_apply={op}_{x.dtype}")

    def pair(self, shape, text):
        name, type_ = f"v{len(self.lines)}", f"s32[{listed(shape)}]"
        self.lines.append(f"{name} = ({type_}, {type_}) {text}")
        for index in range(2):
            self.emit("s32", shape, f"get-tuple-element({name}), index={index}")

    def argmax(self):
        x = self.pick("s32", ranks=[2])
        operands = listed([x, self.pick("s32", x.shape), self.constant("s32", ()), self.constant("s32", ())])
        self.pair(x.shape[:1], f"reduce({operands}), dimensions={{1}}, to_apply=argmax")

    def sort(self):
        x = self.pick("s32", ranks=[1, 2])
        self.pair(x.shape, f"sort({x}, {self.pick('s32', x.shape)}), dimensions={{0}}, is_stable=true, to_apply=less")

    def call(self):
        self.emit("s32", (), f"call({listed(self.pick('s32', ()) for _ in range(3))}), to_apply=mix")

    def conditional(self):
        operands = listed(self.pick("s32", ()) for _ in range(4))
        self.emit("s32", (), f"conditional({operands}), branch_computations={{double, seven, flip}}")

    OPS = (
        *(unary, binary, binary, binary, binary, compare, convert, select, broadcast, transpose, reshape, reverse),
        *(slice, concatenate, concatenate, pad, dynamic_slice, dynamic_update_slice, gather, reduce, argmax, sort),
        *(call, conditional),
    )

    def entry(self, ops):
        for _ in range(ops):
            self.random.choice(self.OPS)(self)
        root = f"all = ({listed(value.type for value in self.values)}) tuple({listed(self.values)})"
        return "\n".join([*self.lines, root])


@pytest.mark.parametrize("syntax", ["hlo", "stablehlo"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_facts_hold_when_the_program_runs(module, as_stablehlo, seed, syntax):
    generator = Generator(2 * seed + (syntax == "hlo"))
    program = module(generator.entry(60), COMPUTATIONS)
    program = program if syntax == "hlo" else as_stablehlo(program)
    facts = infer(program)
    root = facts[program.main.root]
    assert root.status == "partly static"
    for wild in (0, 0, 0.1, 0.5):
        truths = run(program, [generator.array(param.dtype, param.shape, wild) for param in generator.params])
        for line, value, lower, upper, truth in zip(generator.values, root.value, root.lower, root.upper, truths):
            assert value.shape == truth.shape
            np.testing.assert_array_equal(value.compressed(), truth[~value.mask], err_msg=str(line))
            assert (lower.compressed() <= truth[~lower.mask]).all(), line
            assert (upper.compressed() >= truth[~upper.mask]).all(), line
    for name, fact in facts.items():
        if fact.status != "static":
            why = facts.why(name)
            assert "parameter" in why.reason or "differs between them" in why.reason, why
