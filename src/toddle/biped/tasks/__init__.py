"""The simulated biped's Gymnasium environments."""
