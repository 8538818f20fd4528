"""The biped's pages, and its sections of a report."""
