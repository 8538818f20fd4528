"""What plays the biped: real MuJoCo in batches, a real robot, and its programs for the compiled engines."""
