"""Small programs that between them make a GPU's pipeline use every kind of kernel. Each gives a trace and arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import hlo_viz as hv

WITHOUT_TRITON = {"xla_gpu_enable_triton_gemm": False}


def arrays(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=shape) / np.sqrt(shape[-1])).astype(dtype) for shape in shapes]


def traced(function, *arguments):
    return hv.trace(function, *arguments), arguments


def attention(dtype=np.float32):
    def step(query, key, x):
        def loss(query):
            weights = jax.nn.softmax(jnp.einsum("btd,bsd->bts", x @ query, x @ key))
            return jnp.sum(jnp.einsum("bts,bsd->btd", weights, x).astype(jnp.float32) ** 2)

        return query - 0.5 * jax.grad(loss)(query)

    return traced(step, *arrays((32, 32), (32, 32), (2, 16, 32), dtype=dtype))


def attention_bf16():
    return attention(jnp.bfloat16)


def dense_layers():
    def layers(x, w1, b1, w2, b2, w3):
        hidden = jax.nn.gelu(jnp.maximum(x @ w1 + b1, 0) @ w2 + b2)
        return 0.5 * (hidden @ w3) + x

    return traced(layers, *arrays((16, 32), (32, 48), (48,), (48, 24), (24,), (24, 32)))


def convolutions():
    def step(first, bias, second, x):
        def loss(first, second):
            hidden = jnp.maximum(lax.conv(x, first, (1, 1), "SAME") + bias[:, None, None], 0)
            return jnp.sum(lax.conv(hidden, second, (2, 2), "SAME") ** 2)

        return jax.grad(loss, (0, 1))(first, second)

    return traced(step, *arrays((4, 3, 3, 3), (4,), (8, 4, 3, 3), (2, 3, 8, 8)))


def scan():
    def run(w, xs):
        return lax.scan(lambda h, x: (jnp.tanh(h @ w + x),) * 2, xs[0], xs)

    return traced(run, *arrays((16, 16), (3, 4, 16)))


def sort():
    # Before jax 0.11, XLA cannot generate the call of a radix sort without a device.
    size = 40_000 if jax.__version_info__ >= (0, 11) else 400
    return traced(lambda x, y: (jnp.argsort(x), *lax.top_k(y, 4)), *arrays((size,), (2, 2048)))


def four_devices():
    """It is loaded from its text, so that the tests' own process needs only one device."""

    def step(first, second, x):
        gradients = jax.grad(lambda first, second: jnp.sum((jnp.tanh(x @ first) @ second) ** 2), (0, 1))(first, second)
        return first - gradients[0], second - gradients[1]

    rows = jax.NamedSharding(jax.sharding.AbstractMesh((4,), ("rows",)), jax.P("rows"))
    arguments = arrays((32, 32), (32, 32), (256, 32))
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=rows) for each in arguments]
    lowered = jax.jit(step, out_shardings=rows).trace(*shapes).lower(lowering_platforms=("cuda",))
    return hv.load(lowered.as_text()), arguments
