"""The paths through a user's code: the values that each holds, and how they part and merge again."""
