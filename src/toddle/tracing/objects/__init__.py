"""What Python, NumPy, pandas and MuJoCo do with each kind of object, on values that depend on the state."""
