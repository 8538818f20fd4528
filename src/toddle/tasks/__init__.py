"""Tasks: finding one by name, and the native dynamics."""
