"""Reading a URDF as people have it, and making of it one that MuJoCo accepts."""
