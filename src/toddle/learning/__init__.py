"""Learning by gradients: PPO on vector environments, with its arithmetic compiled for this CPU."""
