"""The engine for any Gymnasium environment."""
