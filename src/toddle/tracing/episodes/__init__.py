"""The state that passes from step to step, and how an episode begins."""
