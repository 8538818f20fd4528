"""Training by PPO: each generation is one update of a network, on steps of a vector environment."""
