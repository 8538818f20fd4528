<robot name="bot">
<link name="trunk"><inertial><origin xyz="0 0 0"/><mass value="0.6"/><inertia ixx="0.0003" iyy="0.0003" izz="0.0003" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 0"/><geometry><box size=".2 .1 .03"/></geometry></collision></link>
<link name="fl_thigh"><inertial><origin xyz="0 0 -.03"/><mass value="0.06"/><inertia ixx="3e-05" iyy="3e-05" izz="3e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.03"/><geometry><sphere radius=".01"/></geometry></collision></link>
<link name="fl_shin"><inertial><origin xyz="0 0 -.06"/><mass value="0.02"/><inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.06"/><geometry><sphere radius=".012"/></geometry></collision></link>
<joint name="fl_hip" type="continuous"><parent link="trunk"/><child link="fl_thigh"/><origin xyz="0.08 0.06 0" rpy="0 0.0 0"/><axis xyz="0 1 0"/></joint>
<joint name="fl_knee" type="continuous"><parent link="fl_thigh"/><child link="fl_shin"/><origin xyz="0 0 -.06" rpy="0 0 0"/><axis xyz="0 1 0"/></joint>
<link name="fr_thigh"><inertial><origin xyz="0 0 -.03"/><mass value="0.06"/><inertia ixx="3e-05" iyy="3e-05" izz="3e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.03"/><geometry><sphere radius=".01"/></geometry></collision></link>
<link name="fr_shin"><inertial><origin xyz="0 0 -.06"/><mass value="0.02"/><inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.06"/><geometry><sphere radius=".012"/></geometry></collision></link>
<joint name="fr_hip" type="continuous"><parent link="trunk"/><child link="fr_thigh"/><origin xyz="0.08 -0.06 0" rpy="0 0.0 0"/><axis xyz="0 1 0"/></joint>
<joint name="fr_knee" type="continuous"><parent link="fr_thigh"/><child link="fr_shin"/><origin xyz="0 0 -.06" rpy="0 0 0"/><axis xyz="0 1 0"/></joint>
<link name="rl_thigh"><inertial><origin xyz="0 0 -.03"/><mass value="0.06"/><inertia ixx="3e-05" iyy="3e-05" izz="3e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.03"/><geometry><sphere radius=".01"/></geometry></collision></link>
<link name="rl_shin"><inertial><origin xyz="0 0 -.06"/><mass value="0.02"/><inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.06"/><geometry><sphere radius=".012"/></geometry></collision></link>
<joint name="rl_hip" type="continuous"><parent link="trunk"/><child link="rl_thigh"/><origin xyz="-0.08 0.06 0" rpy="0 0.0 0"/><axis xyz="0 1 0"/></joint>
<joint name="rl_knee" type="continuous"><parent link="rl_thigh"/><child link="rl_shin"/><origin xyz="0 0 -.06" rpy="0 0 0"/><axis xyz="0 1 0"/></joint>
<link name="rr_thigh"><inertial><origin xyz="0 0 -.03"/><mass value="0.06"/><inertia ixx="3e-05" iyy="3e-05" izz="3e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.03"/><geometry><sphere radius=".01"/></geometry></collision></link>
<link name="rr_shin"><inertial><origin xyz="0 0 -.06"/><mass value="0.02"/><inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0.0" ixz="0.0" iyz="0.0"/></inertial><collision><origin xyz="0 0 -.06"/><geometry><sphere radius=".012"/></geometry></collision></link>
<joint name="rr_hip" type="continuous"><parent link="trunk"/><child link="rr_thigh"/><origin xyz="-0.08 -0.06 0" rpy="0 0.0 0"/><axis xyz="0 1 0"/></joint>
<joint name="rr_knee" type="continuous"><parent link="rr_thigh"/><child link="rr_shin"/><origin xyz="0 0 -.06" rpy="0 0 0"/><axis xyz="0 1 0"/></joint>
</robot>
