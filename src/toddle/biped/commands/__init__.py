"""What is done with a real robot, or rehearsed on a simulated one: check, calibrate, run and evolve."""
