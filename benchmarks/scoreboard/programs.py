"""The programs in which the scoreboard plants faults. Each function returns a JAX function and its arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from hlo_viz.examples import transformer

Program = tuple[Callable[..., Any], tuple[Any, ...]]
bf16 = jnp.bfloat16


def _normal(seed: int) -> Callable[..., np.ndarray]:
    rng = np.random.default_rng(seed)
    return lambda *shape: rng.normal(size=shape).astype(np.float32)


def _train_step(loss: Callable[..., Any], params: Any, optimizer: Any, *batch: Any) -> Program:
    def step(params: Any, state: Any, *batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(params, *batch)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, value

    return step, (params, optimizer.init(params), *batch)


def transformer_step(seed: int) -> Program:
    step, shapes = transformer.make(1)
    return step, transformer.fill(shapes, seed)


def masked_attention(seed: int) -> Program:
    def attend(q: Any, k: Any, v: Any) -> Any:
        scores = jnp.where(jnp.tri(16, dtype=bool), q @ k.T / 3.0 - q[:, :1], -1e9)
        return jax.nn.softmax(scores) @ v, scores

    normal = _normal(seed)
    return attend, (normal(16, 16), normal(16, 16), normal(16, 16))


def recurrent_scan(seed: int) -> Program:
    def loss(weights: Any, xs: Any) -> Any:
        def cell(h: Any, x: Any) -> Any:
            gate = jax.nn.sigmoid(x @ weights[0] - h @ weights[1])
            h = gate * h + (1 - gate) * jnp.tanh(x @ weights[2] / 3.0)
            return h, h.sum(0)

        return jnp.square(jax.lax.scan(cell, jnp.zeros((8, 8)), xs)[1]).mean()

    normal = _normal(seed)
    return jax.value_and_grad(loss), (normal(3, 8, 8) / 3, normal(12, 8, 8))


def orbits(seed: int, metres: float, kilograms: float) -> Program:
    """One step of gravity between 12 bodies, in the given units."""

    def step(position: Any, velocity: Any, mass: Any) -> Any:
        apart = position[None] - position[:, None]
        distance = jnp.sqrt(jnp.square(apart).sum(-1) + jnp.eye(12) * metres**2)
        pull = mass[None] / distance / distance * (metres**3 / kilograms)
        velocity = velocity + 0.1 * (pull[..., None] * (apart / distance[..., None])).sum(1)
        return position + 0.1 * velocity, velocity

    normal = _normal(seed)
    return step, (normal(12, 3) * metres, normal(12, 3) * metres, abs(normal(12)) * kilograms)


def statistics(seed: int) -> Program:
    def summarize(x: Any, groups: Any) -> Any:
        centred = (x - x.mean(0)) / x.std(0)
        spectrum = jnp.abs(jnp.fft.rfft(centred, axis=0))
        fit = jnp.linalg.solve(centred.T @ centred / 32 + jnp.eye(32), centred[0])
        return jnp.cumsum(centred, 0), jax.ops.segment_sum(centred, groups, 4), jnp.sort(centred, 1), spectrum, fit

    return summarize, (_normal(seed)(32, 32), np.random.default_rng(seed).integers(0, 4, 32, np.int32))


class _Cnn(nn.Module):
    dtype: Any

    @nn.compact
    def __call__(self, x: Any) -> Any:
        x = nn.max_pool(nn.relu(nn.Conv(8, (3, 3), dtype=self.dtype)(x)), (2, 2), (2, 2))
        x = nn.relu(nn.GroupNorm(2, dtype=self.dtype)(nn.Conv(8, (3, 3), dtype=self.dtype)(x)))
        return nn.Dense(8, dtype=self.dtype)(nn.avg_pool(x, (2, 2), (2, 2)).reshape(len(x), -1))


class _Block(nn.Module):
    dtype: Any

    @nn.compact
    def __call__(self, x: Any) -> Any:
        x = x + nn.MultiHeadDotProductAttention(2, dtype=self.dtype)(nn.LayerNorm(dtype=self.dtype)(x))
        x = x + nn.Dense(16, dtype=self.dtype)(nn.gelu(nn.Dense(32, dtype=self.dtype)(x)))
        return nn.Dense(8, dtype=self.dtype)(x.mean(1))


def flax_step(seed: int, model: nn.Module, shape: tuple[int, ...], optimizer: Any) -> Program:
    def loss(params: Any, x: Any, labels: Any) -> Any:
        logits = model.apply(params, x).astype(jnp.float32)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    x, labels = _normal(seed)(*shape), np.random.default_rng(seed).integers(0, 8, shape[0], np.int32)
    return _train_step(loss, model.init(jax.random.key(seed), x), optimizer, x, labels)


def equinox_step(seed: int, dtype: Any) -> Program:
    model = eqx.nn.MLP(16, 16, 16, 2, jax.nn.silu, dtype=dtype, key=jax.random.key(seed))
    params, static = eqx.partition(model, eqx.is_array)

    def loss(params: Any, x: Any, y: Any) -> Any:
        return jnp.square(jax.vmap(eqx.combine(params, static))(x) - y).mean()

    normal = _normal(seed)
    optimizer = optax.chain(optax.clip_by_global_norm(0.1), optax.adamw(1e-2))
    return _train_step(loss, params, optimizer, normal(16, 16).astype(dtype), normal(16, 16).astype(dtype))


def mixed_precision(seed: int) -> Program:
    def layers(x: Any, w: Any, v: Any) -> Any:
        hidden = jnp.tanh(jnp.sin(x).astype(bf16) @ w.astype(bf16) / 5.0)
        hidden = hidden - hidden.mean(0)
        return (hidden @ v.astype(bf16)).astype(jnp.float32) / 7.0 - x, jnp.cos(x)

    normal = _normal(seed)
    return layers, (normal(16, 16), normal(16, 16), normal(16, 16))


PROGRAMS: dict[str, Callable[[int], Program]] = {
    "transformer, Adam": transformer_step,
    "masked attention": masked_attention,
    "recurrent scan, gradient": recurrent_scan,
    "orbits, tiny units": partial(orbits, metres=1e-9, kilograms=1e-20),
    "orbits, huge units": partial(orbits, metres=1e11, kilograms=1e30),
    "statistics: sort, FFT, solve": statistics,
    "Flax CNN, momentum": partial(flax_step, model=_Cnn(None), shape=(8, 8, 8, 3), optimizer=optax.sgd(0.1, 0.9)),
    "Flax attention, Adam": partial(flax_step, model=_Block(None), shape=(4, 8, 16), optimizer=optax.adam(1e-3)),
    "Equinox MLP, AdamW": partial(equinox_step, dtype=jnp.float32),
    "mixed precision": mixed_precision,
    "Flax CNN in bf16, Adam": partial(flax_step, model=_Cnn(bf16), shape=(8, 8, 8, 3), optimizer=optax.adam(1e-3)),
    "Flax attention in bf16, Adam": partial(
        flax_step, model=_Block(bf16), shape=(4, 8, 16), optimizer=optax.adam(1e-3)
    ),
    "Equinox MLP all in bf16, AdamW": partial(equinox_step, dtype=bf16),
}
