"""A transformer's train step with unrolled layers. 1, 6 and 33 layers give about 440, 1,900 and 9,800 instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

__all__ = ["fill", "make"]

Tree = Any
"""A pytree of arrays."""


def make(
    layers: int, *, width: int = 64, heads: int = 4, length: int = 32, vocabulary: int = 128, batch: int = 2
) -> tuple[Callable[..., Tree], tuple[Tree, ...]]:
    """Makes one Adam step of training a small transformer, as a large example program.

    Args:
        layers: The number of layers.
        width: The size of each token's embedding.
        heads: The number of attention heads, which must divide `width`.
        length: The number of tokens in a sequence.
        vocabulary: The number of different tokens.
        batch: The number of sequences in a batch.

    Returns:
        The function, and a tuple of its arguments as pytrees of `jax.ShapeDtypeStruct`. To trace it, call
        `hv.trace(train_step, *shapes)`.

    Example:
        >>> train_step, shapes = hv.examples.transformer.make(layers=2)
        >>> shapes[0]["emb"].shape
        (128, 64)
    """
    import jax
    import jax.numpy as jnp

    def norm(x: Tree, gain: Tree) -> Tree:
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * gain

    def block(x: Tree, p: Tree) -> Tree:
        with jax.named_scope("attn"):
            thirds = jnp.split(norm(x, p["g1"]) @ p["qkv"], 3, -1)
            q, k, v = (third.reshape(batch, length, heads, width // heads) for third in thirds)
            weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5)
            x = x + jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(batch, length, width) @ p["o"]
        with jax.named_scope("mlp"):
            return x + jax.nn.gelu(norm(x, p["g2"]) @ p["w1"]) @ p["w2"]

    def loss(params: Tree, tokens: Tree, labels: Tree) -> Tree:
        x = params["emb"][tokens]
        for i, p in enumerate(params["layers"]):
            with jax.named_scope(f"layer{i}"):
                x = block(x, p)
        return -jnp.mean(jax.nn.log_softmax(x @ params["emb"].T) * jax.nn.one_hot(labels, vocabulary))

    def train_step(params: Tree, m: Tree, v: Tree, t: Tree, tokens: Tree, labels: Tree) -> Tree:
        value, grads = jax.value_and_grad(loss)(params, tokens, labels)
        with jax.named_scope("adam"):
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
            c1, c2 = 1 - 0.9**t, 1 - 0.999**t
            params = jax.tree.map(lambda p, m, v: p - 1e-3 * (m / c1) / (jnp.sqrt(v / c2) + 1e-8), params, m, v)
        return params, m, v, value

    def floats(*shape: int) -> Tree:
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    layer = {"qkv": floats(width, 3 * width), "o": floats(width, width), "g1": floats(width), "g2": floats(width)}
    layer |= {"w1": floats(width, 4 * width), "w2": floats(4 * width, width)}
    params = {"emb": floats(vocabulary, width), "layers": [layer] * layers}
    tokens = jax.ShapeDtypeStruct((batch, length), jnp.int32)
    return train_step, (params, params, params, floats(), tokens, tokens)


def fill(shapes: Tree, seed: int = 0) -> Tree:
    """Makes random arguments for the train step that keep every output finite.

    The floats are small and positive. Normally distributed ones would turn half of Adam's update into NaN.

    Args:
        shapes: The shapes that `make` returned.
        seed: The seed of the random numbers.

    Returns:
        The same pytrees, with a numpy array in place of each shape.

    Example:
        >>> train_step, shapes = hv.examples.transformer.make(layers=1)
        >>> hv.examples.transformer.fill(shapes)[-1].shape
        (2, 32)
    """
    import jax

    rng = np.random.default_rng(seed)

    def draw(like: Tree) -> np.ndarray:
        values = rng.uniform(0.01, 0.1, like.shape) if like.dtype == "float32" else rng.integers(0, 100, like.shape)
        return np.asarray(values, like.dtype)

    return jax.tree.map(draw, shapes)


def __dir__() -> list[str]:
    return __all__
