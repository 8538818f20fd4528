"""Reading URDF, xacro and meshes as people have them, and mending what MuJoCo would refuse or misread."""
