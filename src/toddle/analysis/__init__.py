"""Statistics on stored returns."""
