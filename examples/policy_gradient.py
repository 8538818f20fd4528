"""A natural policy gradient (Kakade 2001) in NumPy: a learner with a loop of its own round `toddle.make_vec`.

python examples/policy_gradient.py
"""

import numpy as np

import toddle

TASK, GOAL, ENVIRONMENTS = "CartPole-v1", 490, 256
MOST_UPDATES, DISCOUNT, STEP_SIZE = 30, 0.99, 0.15


def play(envs, weights, random):
    """Play one episode in each environment. Each array that is returned has shape (steps, environments, ...)."""
    observations, _ = envs.reset(seed=int(random.integers(2**31)))
    playing, steps = np.ones(envs.num_envs, bool), []
    while playing.any():
        chances = 0.5 + 0.5 * np.tanh(observations @ weights / 2)  # The logistic function: the chance of action 1.
        actions = (random.random(envs.num_envs) < chances).astype(int)
        gradients = (actions - chances)[:, None] * observations  # of the logarithm of the action's chance
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        steps.append((playing, playing * rewards, gradients))
        playing = playing & ~(terminated | truncated)
    return [np.array(column) for column in zip(*steps, strict=True)]


def train(envs, random):
    weights = np.zeros(envs.single_observation_space.shape)
    for update in range(MOST_UPDATES):
        playing, rewards, gradients = play(envs, weights, random)
        score = rewards.sum(axis=0).mean()
        print(f"Update {update}: mean return {score:.0f}")
        if score >= GOAL:
            break
        returns = rewards.copy()
        for step in reversed(range(len(returns) - 1)):
            returns[step] += DISCOUNT * returns[step + 1]
        advantages = returns - returns.mean(axis=1, keepdims=True, where=playing)
        # The regression of advantages on gradients is the natural gradient. Its length is then fixed.
        direction = np.linalg.lstsq(gradients[playing], advantages[playing])[0]
        weights += STEP_SIZE * direction / (np.std(gradients[playing] @ direction) + 1e-8)
    return weights


if __name__ == "__main__":
    random = np.random.default_rng(0)
    with toddle.make_vec(TASK, ENVIRONMENTS) as envs:
        weights = train(envs, random)
    with toddle.make_vec(TASK, 100, engine="gym") as real:
        _, rewards, _ = play(real, weights, random)
    print(f"Mean return in the real environment: {rewards.sum(axis=0).mean():.0f}")
