"""The engines that play only the biped."""
