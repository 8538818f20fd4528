"""The engines that compile a native task together with its network: `native` for the CPU, and `cuda`."""
