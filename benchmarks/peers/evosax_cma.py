"""evosax's CMA-ES on gymnax, with the quick episodes of `jax_guessing` and toddle's rule for a confirmed target.

evosax's own `GymnaxProblem` plays every episode to the step limit, and is slower.
"""

import time

import numpy as np

from benchmarks.peers.jax_guessing import Gymnax, jax, jnp, play_episodes
from toddle.experiments.target import Target


class Solver:
    """It compiles on its first `solve`."""

    def __init__(self, task, network, max_steps, population, episodes, sigma):
        from evosax.algorithms import CMA_ES

        self.network, self.episodes, self.sigma = network, episodes, sigma
        self.strategy, env = CMA_ES(population, jnp.zeros(network.size)), Gymnax(task)

        def play(genomes, scaling, key, episodes):
            layers = [
                (genomes[:, layer.weights].reshape(-1, layer.fan_in, layer.units), genomes[:, layer.biases])
                for layer in network.layers
            ]
            # Folded into the first layer, the scaling costs nothing at each step.
            weights = layers[0][0] * scaling[1][:, None]
            layers[0] = weights, layers[0][1] - scaling[0] @ weights
            starts = jnp.broadcast_to(jax.random.split(key, episodes), (len(genomes), episodes))
            return play_episodes(env, layers, starts, max_steps, key)[0]

        self.play = jax.pmap(play, in_axes=(0, None, None, None), static_broadcasted_argnums=3)
        self.play_one = jax.jit(play, static_argnums=3)

    def solve(self, seed, scaling, threshold, most_generations):
        """Seconds and generations to the confirmed threshold, or to the limit."""
        began, strategy, scaling = time.perf_counter(), self.strategy, np.array(scaling)
        params = strategy.default_params.replace(std_init=jnp.asarray(self.sigma))
        key, target, generations, played = jax.random.key(seed), Target(threshold, 1000), 0, 0
        state = strategy.init(key, jnp.zeros(self.network.size), params)
        while not target.reached and generations < most_generations:
            key, asking, playing = jax.random.split(key, 3)
            genomes, state = strategy.ask(asking, state, params)
            shards = np.asarray(genomes).reshape(jax.local_device_count(), -1, self.network.size)
            returns = np.asarray(self.play(shards, scaling, playing, self.episodes)).reshape(-1, self.episodes)
            scores = returns.mean(axis=1)
            state, _ = strategy.tell(asking, genomes, -scores, state, params)
            generations += 1
            played += returns.size
            target.note_generation(returns, scores.max(), played)
            while count := target.episodes_due():
                # Always 100 episodes at a time, so that one compilation serves every stage.
                key, *keys = jax.random.split(key, 1 + -(-count // 100))
                fresh = [np.asarray(self.play_one(state.mean[None], scaling, each, 100))[0] for each in keys]
                played += 0 if target.testing else count
                target.judge(np.concatenate(fresh)[:count], played)
        return time.perf_counter() - began, generations
