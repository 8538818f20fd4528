<?xml version="1.0"?>
<!-- A two-wheeled robot of 0.9 kg that falls over unless it balances. It faces along x. -->
<robot name="balancer">
  <link name="chassis">
    <inertial>
      <origin xyz="0 0 0.09"/>
      <mass value="0.8"/>
      <inertia ixx="0.0036" iyy="0.0028" izz="0.0011" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.085"/>
      <geometry><box size="0.05 0.12 0.2"/></geometry>
    </collision>
  </link>

  <link name="left_wheel">
    <inertial>
      <mass value="0.05"/>
      <inertia ixx="0.00012" iyy="0.0002" izz="0.00012" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin rpy="1.5707963268 0 0"/>
      <geometry><cylinder radius="0.04" length="0.016"/></geometry>
    </collision>
  </link>
  <joint name="left_axle" type="continuous">
    <parent link="chassis"/>
    <child link="left_wheel"/>
    <origin xyz="0 0.075 0"/>
    <axis xyz="0 1 0"/>
    <limit effort="0.3" velocity="35"/>
  </joint>

  <link name="right_wheel">
    <inertial>
      <mass value="0.05"/>
      <inertia ixx="0.00012" iyy="0.0002" izz="0.00012" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin rpy="1.5707963268 0 0"/>
      <geometry><cylinder radius="0.04" length="0.016"/></geometry>
    </collision>
  </link>
  <joint name="right_axle" type="continuous">
    <parent link="chassis"/>
    <child link="right_wheel"/>
    <origin xyz="0 -0.075 0"/>
    <axis xyz="0 1 0"/>
    <limit effort="0.3" velocity="35"/>
  </joint>
</robot>
