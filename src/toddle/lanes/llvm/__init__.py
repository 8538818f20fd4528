"""From a program to machine code. Nothing here knows of tasks."""
