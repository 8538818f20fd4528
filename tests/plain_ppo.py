"""PPO's losses written plainly, with gradients by the complex step. It shares no arithmetic with toddle's learner."""

import numpy as np

from toddle.core.spaces import Box, Choices

ACTIVATIONS = {"tanh": np.tanh, "relu": lambda x: np.where(x.real > 0, x, 0), "linear": lambda x: x}


def outputs_of(network, parameters, inputs):
    for layer in network.layers:
        inputs = inputs @ parameters[layer.weights].reshape(layer.fan_in, layer.units)
        inputs = inputs + (parameters[layer.biases] if network.bias else 0)
        if layer is not network.layers[-1]:
            inputs = ACTIVATIONS[network.activation](inputs)
    return inputs


def likelihood(space, outputs, log_sigmas, samples, masks=None):
    """Return the log probability of the action that each sample decodes to, and the entropy."""
    if isinstance(space, Box):
        densities = np.exp(-(((samples - outputs) / np.exp(log_sigmas)) ** 2) / 2) / np.exp(log_sigmas)
        paid = np.where(log_sigmas.real < 0, log_sigmas, 0)  # A deviation past 1 earns no more.
        return np.log(densities / np.sqrt(2 * np.pi)).sum(axis=1), (paid + np.log(2 * np.pi * np.e) / 2).sum()
    if not isinstance(space, Choices):
        on = 1 / (1 + np.exp(-outputs))
        entropies = -on * np.log(on) - (1 - on) * np.log(1 - on)
        return np.log(np.where(samples > 0, on, 1 - on)).sum(axis=1), entropies.sum(axis=1)
    total = entropy = 0
    edges = np.cumsum(space.counts)[:-1]
    weights = np.exp(outputs) * (1 if masks is None else masks)
    for part, drawn in zip(np.split(weights, edges, axis=1), np.split(samples, edges, axis=1), strict=True):
        chances = part / part.sum(axis=1, keepdims=True)
        total += np.log(chances[np.arange(len(part)), drawn.argmax(axis=1)])
        entropy -= (chances * np.log(np.where(chances == 0, 1, chances))).sum(axis=1)
    return total, entropy


def actor_loss(parameters, network, space, inputs, samples, old_logs, advantages, clip, bonus, masks=None):
    outputs = outputs_of(network, parameters, inputs)
    logs, entropy = likelihood(space, outputs, parameters[network.size :], samples, masks)
    ratios = np.exp(logs - old_logs)
    clipped = np.where(abs(ratios.real - 1) > clip, np.clip(ratios.real, 1 - clip, 1 + clip), ratios)
    plain, cautious = ratios * advantages, clipped * advantages
    return -(np.where(plain.real <= cautious.real, plain, cautious) + bonus * entropy).mean()


def critic_loss(parameters, network, inputs, targets):
    return ((outputs_of(network, parameters, inputs)[:, 0] - targets) ** 2).mean() / 2


def slope(loss, parameters, direction, *arguments):
    return loss(parameters + 1e-30j * direction, *arguments).imag / 1e-30


def gradient(loss, parameters, *arguments):
    return np.array([slope(loss, parameters, unit, *arguments) for unit in np.eye(len(parameters))])


class Adam:
    def __init__(self):
        self.steps = self.first = self.second = 0

    def stepped(self, parameters, gradient, rate, largest_norm):
        gradient = gradient * min(1, largest_norm / np.linalg.norm(gradient))
        self.steps += 1
        self.first, self.second = 0.9 * self.first + 0.1 * gradient, 0.999 * self.second + 0.001 * gradient**2
        first, second = self.first / (1 - 0.9**self.steps), self.second / (1 - 0.999**self.steps)
        return parameters - rate * first / (np.sqrt(second) + 1e-8)
