"""A walking task for any robot, worked out from its MJCF or URDF file."""
