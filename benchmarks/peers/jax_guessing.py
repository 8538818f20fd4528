"""Random weight guessing in JAX, as fast as we know how to write it.

Episodes and networks are `vmap`ped inside one `lax.while_loop`, which ends with the batch's last episode. On a CPU,
`pmap` runs one host device a core. Compilation is left out, and the best of several batch sizes counts.
"""

import os
import time
from itertools import pairwise

from toddle.engines.shares import usable_cores

os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={usable_cores()}"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np


class Gymnax:
    """A gymnax environment as `reset(key)` and `step(key, state, raw_outputs)`."""

    def __init__(self, name: str, noisy: bool = False) -> None:
        """The steps of a `noisy` one draw random numbers."""
        import gymnax

        self.noisy = noisy
        self.env, self.params = gymnax.make(name.replace("CartPole-v0", "CartPole-v1"))
        self.space = self.env.action_space(self.params)

    def reset(self, key):
        return self.env.reset_env(key, self.params)

    def step(self, key, state, raw):
        action = jnp.argmax(raw) if hasattr(self.space, "n") else self.space.high * jnp.tanh(raw)
        return self.env.step_env(key, state, action, self.params)[:4]


def play_episodes(task, layers, start_keys, max_steps, key):
    """Returns, shape (networks, episodes) as `start_keys` is, and each network's steps."""

    def act(layers, observation):
        observation = observation.ravel()
        for weights, biases in layers[:-1]:
            observation = jnp.tanh(observation @ weights + biases)
        return observation @ layers[-1][0] + layers[-1][1]

    def step(layers, key, observation, state):
        return task.step(key, state, act(layers, observation))

    keyed = 0 if task.noisy else None  # a task without noise is spared the cost of keys
    step_all = jax.vmap(jax.vmap(step, (None, keyed, 0, 0)), (0, keyed, 0, 0))
    observation, state = jax.vmap(jax.vmap(task.reset))(start_keys)

    def advance(carried):
        tick, observation, state, alive, returns, lengths = carried
        step_keys = jax.random.split(jax.random.fold_in(key, tick), alive.shape) if task.noisy else key
        observation, state, reward, done = step_all(layers, step_keys, observation, state)
        gain = jnp.where(alive, reward.reshape(alive.shape), 0)
        return tick + 1, observation, state, alive & ~done.reshape(alive.shape), returns + gain, lengths + alive

    zeros = jnp.zeros(observation.shape[:2])
    first = 0, observation, state, zeros == 0, zeros, zeros.astype(int)
    *_, returns, lengths = jax.lax.while_loop(lambda c: (c[0] < max_steps) & c[3].any(), advance, first)
    return returns, lengths.sum(axis=1)


def _player(task, sizes, max_steps, networks, episodes):
    def play(key):
        start_key, *keys = jax.random.split(key, len(sizes))
        drawn = [jax.random.normal(k, (networks, a + 1, b)) for k, (a, b) in zip(keys, pairwise(sizes), strict=True)]
        layers = [(numbers[:, 1:], numbers[:, 0]) for numbers in drawn]
        return play_episodes(task, layers, jax.random.split(start_key, (networks, episodes)), max_steps, key)

    return play


def steps_per_second(task, sizes, max_steps, batch_sizes, episodes=20, seconds=0.3) -> tuple[float, int]:
    """The best rate of live steps, and the number of networks a device that gave it."""
    devices, rates = jax.local_device_count(), {}
    for networks in batch_sizes:
        play = jax.pmap(_player(task, sizes, max_steps, networks, episodes))
        keys = np.random.default_rng(0).integers(2**32, size=(4096, devices, 2), dtype=np.uint32)
        jax.block_until_ready(play(keys[-1]))
        steps, began = 0, time.perf_counter()
        for key in keys:
            steps += jax.device_get(play(key))[1].sum(dtype=np.int64)
            if (elapsed := time.perf_counter() - began) > seconds:
                break
        rates[networks] = steps / elapsed
        if rates[networks] < 0.8 * max(rates.values()):
            break  # past the peak
    best = max(rates, key=rates.__getitem__)
    return rates[best], best


def mean_return(task, sizes, max_steps) -> float:
    return float(jax.jit(_player(task, sizes, max_steps, 10_000, 2))(jax.random.PRNGKey(0))[0].mean())


def device_name() -> str:
    return jax.devices()[0].device_kind
