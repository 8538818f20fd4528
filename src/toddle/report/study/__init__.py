"""The page of a study, its lines for the terminal, and its files."""
