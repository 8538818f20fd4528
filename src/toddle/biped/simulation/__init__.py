"""The simulated robot: its MuJoCo model, how bodies vary, and the bodies that MuJoCo or compiled physics moves."""
