"""The dynamics of examples/swing_up.py and examples/quadrotor.py, written again in JAX."""

import jax
import jax.numpy as jnp


def _wrap(angle):
    return angle - 2 * jnp.pi * jnp.rint(angle / (2 * jnp.pi))


class SwingUp:
    noisy = False

    def observe(self, state):
        position, speed, angle, spin, _ = state
        return jnp.stack([position, speed, jnp.cos(angle), jnp.sin(angle), spin])

    def reset(self, key):
        first, second = jax.random.split(key)
        half_length, zero = jax.random.uniform(first, minval=0.4, maxval=0.6), jnp.float32(0)
        state = zero, zero, jnp.pi + 0.1 * jax.random.normal(second), zero, half_length
        return self.observe(state), state

    def step(self, key, state, raw):
        position, speed, angle, spin, half_length = state
        sine, cosine, share = jnp.sin(angle), jnp.cos(angle), 0.1 / 1.1
        push = 10 / 1.1 * jnp.tanh(raw[0]) + share * half_length * spin**2 * sine
        turn = (9.8 * sine - cosine * push) / (half_length * (4 / 3 - share * cosine**2))
        speed, spin = speed + 0.02 * (push - share * half_length * turn * cosine), spin + 0.02 * turn
        state = position + 0.02 * speed, speed, _wrap(angle + 0.02 * spin), spin, half_length
        return self.observe(state), state, (1 + cosine) / 2, abs(state[0]) > 2.4


class Quadrotor:
    noisy = True

    def reset(self, key):
        (x, y, tilt, mass), zero = jax.random.uniform(key, (4,), minval=-1), jnp.float32(0)
        state = x, y, tilt / 2, zero, zero, zero, 0.5 + 0.1 * mass
        return jnp.stack(state[:6]), state

    def step(self, key, state, raw):
        x, y, tilt, x_speed, y_speed, spin, mass = state
        left, right = 2.5 + 2.5 * jnp.tanh(raw)
        x_speed += 0.02 * (0.5 * jax.random.normal(key) - (left + right) * jnp.sin(tilt)) / mass
        y_speed += 0.02 * ((left + right) * jnp.cos(tilt) / mass - 9.81)
        spin += 0.02 * 0.15 / 0.01 * (right - left)
        x, y = x + 0.02 * x_speed, y + 0.02 * y_speed
        state, miss = (x, y, _wrap(tilt + 0.02 * spin), x_speed, y_speed, spin, mass), jnp.sqrt(x**2 + y**2)
        return jnp.stack(state[:6]), state, 1 / (1 + miss), miss > 3
