"""A walking task for any robot, worked out from its MJCF or URDF file."""

KEY = "robot_file"
"""The place of `RobotDetails` in `TaskSpec.details`."""
