"""Small convolutional, recurrent, attention and sharded models. Each function gives a model lowered to StableHLO."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hlo_viz.examples import transformer

DEVICES = 4


def array(*shape: int, dtype: str = "float32", on: tuple[Any, ...] | None = None) -> jax.ShapeDtypeStruct:
    if on is None:
        return jax.ShapeDtypeStruct(shape, dtype)
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:DEVICES]).reshape(2, 2), ("data", "model"))
    return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh, jax.P(*on)))


def training(loss: Callable[..., Any], weights: Any, *inputs: Any) -> jax.stages.Lowered:
    def step(weights: Any, *inputs: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(weights, *inputs)
        return value, jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients)

    return jax.jit(step).lower(weights, *inputs)


def conv(x: Any, kernel: Any, stride: int = 1, **options: Any) -> Any:
    numbers = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=numbers, **options)


def normalized(x: Any, axes: Any = -1) -> Any:
    return (x - x.mean(axes, keepdims=True)) / jnp.sqrt(x.var(axes, keepdims=True) + 1e-5)


def resnet() -> jax.stages.Lowered:
    def loss(w: Any, x: Any, labels: Any) -> Any:
        x = jax.nn.relu(conv(x, w["stem"], 2))
        for first, second in w["blocks"]:
            x = jax.nn.relu(x + conv(jax.nn.relu(normalized(conv(x, first), (0, 1, 2))), second))
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return -jnp.mean(jax.nn.log_softmax(x.mean((1, 2)) @ w["head"]) * jax.nn.one_hot(labels, 5))

    w = {"stem": array(3, 3, 3, 4), "blocks": [(array(3, 3, 4, 4),) * 2] * 2, "head": array(4, 5)}
    return training(loss, w, array(2, 8, 8, 3), array(2, dtype="int32"))


def lstm() -> jax.stages.Lowered:
    def loss(w: Any, tokens: Any) -> Any:
        def cell(state: Any, x: Any) -> Any:
            i, f, g, o = jnp.split(x @ w["x"] + state[0] @ w["h"] + w["b"], 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        _, hs = lax.scan(cell, (jnp.zeros((2, 8)),) * 2, w["embedding"][tokens])
        return jnp.mean(jax.nn.logsumexp(hs @ w["embedding"].T, -1))

    w = {"x": array(8, 32), "h": array(8, 32), "b": array(32), "embedding": array(11, 8)}
    return training(loss, w, array(3, 2, dtype="int32"))


def attention() -> jax.stages.Lowered:
    step, shapes = transformer.make(2, width=16, heads=2, length=4, vocabulary=12)
    return jax.jit(step).lower(*shapes)


def sharded_mlp() -> jax.stages.Lowered:
    def loss(w: Any, x: Any) -> Any:
        for up, down in w:
            x = x + jax.nn.gelu(normalized(x) @ up) @ down
        return jnp.mean(jnp.sort(x, axis=0)[:4] ** 2)

    layer = array(8, 16, on=("data", "model")), array(16, 8, on=("model", "data"))
    return training(loss, [layer] * 2, array(12, 8, on=("data", None)))


def unet() -> jax.stages.Lowered:
    def loss(w: Any, x: Any) -> Any:
        skip = jax.nn.silu(conv(x, w["in"]))
        low = conv(conv(skip, w["depthwise"], 2, feature_group_count=4), w["pointwise"])
        low = jax.nn.silu(normalized(conv(low, w["dilated"], rhs_dilation=(2, 2)), (1, 2)))
        low = low * jax.nn.sigmoid(low.mean((1, 2)) @ w["gate"])[:, None, None]
        up = lax.conv_transpose(low, w["up"], (2, 2), "SAME")
        return jnp.mean(jnp.abs(conv(jnp.concatenate([up, skip], -1), w["out"]) - x))

    w = {"in": array(3, 3, 2, 4), "depthwise": array(3, 3, 1, 4), "pointwise": array(1, 1, 4, 6), "gate": array(6, 6)}
    w |= {"dilated": array(3, 3, 6, 6), "up": array(2, 2, 6, 4), "out": array(3, 3, 8, 2)}
    return training(loss, w, array(2, 8, 8, 2))


def bidirectional_gru() -> jax.stages.Lowered:
    def loss(w: Any, xs: Any, lengths: Any) -> Any:
        def run(p: Any, reverse: bool) -> Any:
            def cell(h: Any, step: Any) -> Any:
                x, t = step
                z, r = jnp.split(jax.nn.sigmoid(jnp.concatenate([x, h], -1) @ p["gates"]), 2, -1)
                new = (1 - z) * h + z * jnp.tanh(x @ p["x"] + (r * h) @ p["h"])
                return jnp.where((t < lengths)[:, None], new, h), new

            return lax.scan(cell, jnp.zeros((2, 6)), (xs, jnp.arange(4)), reverse=reverse)[1]

        return jnp.mean(jnp.einsum("tbh,hk,tbk->b", run(w[0], False), w[2], run(w[1], True)) ** 2)

    direction = {"gates": array(11, 12), "x": array(5, 6), "h": array(6, 6)}
    return training(loss, [direction, direction, array(6, 6)], array(4, 2, 5), array(2, dtype="int32"))


def attend(x: Any, p: Any) -> Any:
    """Causal attention with grouped queries and rotary positions."""

    def rotated(y: Any) -> Any:
        angles = jnp.arange(y.shape[1])[:, None] / 100.0 ** (jnp.arange(2) / 2)
        angles = angles.reshape(-1, *(1,) * (y.ndim - 3), 2)
        a, b = jnp.split(y, 2, -1)
        return jnp.concatenate(
            [a * jnp.cos(angles) - b * jnp.sin(angles), b * jnp.cos(angles) + a * jnp.sin(angles)], -1
        )

    q, k = rotated(jnp.einsum("btd,dgrh->btgrh", x, p["q"])), rotated(jnp.einsum("btd,dgh->btgh", x, p["k"]))
    scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), jnp.einsum("btgrh,bsgh->bgrts", q, k) / 2, -1e4)
    mixed = jnp.einsum("bgrts,bsgh->btgrh", jax.nn.softmax(scores), jnp.einsum("btd,dgh->btgh", x, p["v"]))
    return jnp.einsum("btgrh,grhd->btd", mixed, p["o"])


def scanned_decoder() -> jax.stages.Lowered:
    @jax.checkpoint
    def layer(x: Any, p: Any) -> Any:
        x = x + attend(normalized(x), p)
        return x + (jax.nn.silu(x @ p["gate"]) * (x @ p["up"])) @ p["down"], None

    w = {"q": array(2, 8, 2, 3, 4), "k": array(2, 8, 2, 4), "v": array(2, 8, 2, 4), "o": array(2, 2, 3, 4, 8)}
    w |= {"gate": array(2, 8, 12), "up": array(2, 8, 12), "down": array(2, 12, 8)}
    return training(lambda w, x: jnp.mean(lax.scan(layer, x, w)[0] ** 2), w, array(2, 5, 8))


def sharded_experts() -> jax.stages.Lowered:
    def loss(w: Any, x: Any) -> Any:
        x = x + attend(x, w)
        gates = jax.nn.softmax(x @ w["router"])
        hidden = jax.nn.relu(jnp.einsum("btd,edf->ebtf", x, w["up"]))
        return jnp.mean(jnp.einsum("bte,ebtd->btd", gates, jnp.einsum("ebtf,efd->ebtd", hidden, w["down"])) ** 2)

    heads = ("data", "model")
    w = {"q": array(8, 2, 3, 4, on=heads), "k": array(8, 2, 4, on=heads), "v": array(8, 2, 4, on=heads)}
    w |= {"o": array(2, 3, 4, 8, on=("model",)), "router": array(8, 4, on=())}
    w |= {"up": array(4, 8, 6, on=("model", "data")), "down": array(4, 6, 8, on=("model",))}
    return training(loss, w, array(4, 5, 8, on=("data",)))


def inception() -> jax.stages.Lowered:
    def loss(w: Any, x: Any, labels: Any) -> Any:
        for p in w["blocks"]:
            pooled = lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 1, 1, 1), "SAME") / 9
            grouped = conv(jax.nn.elu(conv(x, p["narrow"])), p["grouped"], feature_group_count=2)
            branches = conv(x, p["point"]), grouped, conv(conv(pooled, p["row"]), p["column"])
            x = jax.nn.hard_swish(normalized(jnp.concatenate(branches, -1), (1, 2, 3)) * p["scale"])
        logits = conv(x, w["down"], 2).reshape(2, -1) @ w["head"]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    block = {"point": array(1, 1, 8, 2), "narrow": array(1, 1, 8, 4), "grouped": array(3, 3, 2, 4)}
    block |= {"row": array(1, 3, 8, 2), "column": array(3, 1, 2, 2), "scale": array(8)}
    w = {"blocks": [block] * 2, "down": array(2, 2, 8, 3), "head": array(27, 5)}
    return training(loss, w, array(2, 6, 6, 8), array(2, dtype="int32"))


def memory_network() -> jax.stages.Lowered:
    def loss(w: Any, xs: Any, memory: Any) -> Any:
        def cell(state: Any, x: Any) -> Any:
            low, high = state
            low = jnp.tanh(normalized(x @ w["in"] + low @ w["low"]))
            scores = jnp.einsum("bmk,k->bm", jnp.tanh(memory @ w["key"] + (low @ w["query"])[:, None]), w["score"])
            read = jnp.einsum("bm,bmd->bd", jax.nn.softmax(scores), memory)
            high = high * jnp.exp(-jax.nn.softplus(w["decay"])) + read @ w["high"]
            return (low, high), high @ w["out"]

        return jnp.mean((lax.scan(cell, (jnp.zeros((2, 6)), jnp.zeros((2, 7))), xs)[1] - xs) ** 2)

    w = {"in": array(4, 6), "low": array(6, 6), "key": array(5, 3), "query": array(6, 3), "score": array(3)}
    w |= {"decay": array(7), "high": array(5, 7), "out": array(7, 4)}
    return training(loss, w, array(3, 2, 4), array(2, 4, 5))


def encode(w: Any, images: Any, queries: Any) -> Any:
    """A vision transformer whose last block attends from given queries."""
    x = conv(images, w["patches"], 2).reshape(len(images), -1, 8) + w["positions"]
    for index, p in enumerate(w["blocks"]):
        y = queries if index else x
        q, k, v = ((normalized(a) @ p[name]).reshape(len(x), -1, 2, 4) for a, name in zip((y, x, x), "qkv"))
        x = y + jax.nn.dot_product_attention(q, k, v).reshape(y.shape) @ p["o"]
        x = x + jax.nn.gelu(normalized(x) @ p["up"], approximate=False) @ p["down"]
    return jnp.mean(jnp.log1p(x**2))


def vision_transformer(*, is_sharded: bool = False) -> jax.stages.Lowered:
    def split(*shape: int, on: tuple[Any, ...]) -> jax.ShapeDtypeStruct:
        return array(*shape, on=on if is_sharded else None)

    block = dict.fromkeys("qkv", split(8, 8, on=(None, "model"))) | {"o": split(8, 8, on=("model",))}
    block |= {"up": split(8, 12, on=("data", "model")), "down": split(12, 8, on=("model", "data"))}
    w = {"patches": split(2, 2, 3, 8, on=()), "positions": split(6, 8, on=()), "blocks": [block] * 2}
    return training(encode, w, split(4, 4, 6, 3, on=("data",)), split(4, 3, 8, on=("data",)))


def sharded_vision_transformer() -> jax.stages.Lowered:
    return vision_transformer(is_sharded=True)


def sharded_language_model() -> jax.stages.Lowered:
    """Its vocabulary and its hidden units are split, and it mixes tokens with a causal convolution and a gate."""

    def loss(w: Any, tokens: Any) -> Any:
        x = w["embedding"][tokens]
        for p in w["blocks"]:
            value, gate = (normalized(x) @ p[name] for name in ("value", "gate"))
            value = lax.conv_general_dilated(value, p["mix"], (1,), [(2, 0)], dimension_numbers=("NWC", "WIO", "NWC"))
            x = x + jnp.einsum("btf,btf,fd->btd", jnp.tanh(value), jax.nn.sigmoid(gate), p["out"])
        logits = jax.nn.log_softmax(normalized(x[:, :-1]) @ w["embedding"].T)
        return -jnp.take_along_axis(logits, tokens[:, 1:, None], -1).mean()

    block = dict.fromkeys(("value", "gate"), array(8, 12, on=("data", "model")))
    block |= {"mix": array(3, 12, 12, on=(None, None, "model")), "out": array(12, 8, on=("model", "data"))}
    w = {"embedding": array(14, 8, on=("model",)), "blocks": [block] * 2}
    return training(loss, w, array(4, 6, dtype="int32", on=("data",)))


DEVELOPMENT = {
    "convolutional": (resnet, unet),
    "recurrent": (lstm, bidirectional_gru),
    "attention": (attention, scanned_decoder),
    "sharded": (sharded_mlp, sharded_experts, sharded_vision_transformer),
}
HELD_OUT = {
    "convolutional": (inception,),
    "recurrent": (memory_network,),
    "attention": (vision_transformer,),
    "sharded": (sharded_language_model,),
}
"""These are only scored. Once the algorithm is changed to suit one, it belongs in `DEVELOPMENT`."""
