"""The real robot: a Raspberry Pi's drivers, and the Body that they make."""
