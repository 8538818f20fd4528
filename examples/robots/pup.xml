<!-- A four-legged robot of 0.9 kg, with a hobby servo at each hip and knee. It faces along x. -->
<mujoco model="pup">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <default>
    <!-- The parts touch the floor, but not each other. -->
    <geom contype="1" conaffinity="0" friction="0.8" rgba="0.25 0.27 0.3 1"/>
    <!-- A geared servo: 1 N m at stall, which its own damping uses up at 8 rad/s. -->
    <joint axis="0 1 0" damping="0.125" armature="0.002"/>
    <position kp="3" forcerange="-1 1"/>
    <default class="thigh">
      <joint range="-0.6 1.6"/>
      <geom type="capsule" size="0.01" fromto="0 0 0 0 0 -0.07" mass="0.07" contype="0"/>
    </default>
    <default class="shin">
      <joint range="-2.2 0"/>
      <geom type="capsule" size="0.006" fromto="0 0 0 0 0 -0.07" mass="0.015" contype="0"/>
    </default>
    <default class="foot">
      <geom type="sphere" size="0.011" pos="0 0 -0.07" mass="0.005" rgba="0.9 0.62 0 1"/>
    </default>
  </default>

  <worldbody>
    <body name="trunk" pos="0 0 0.134">
      <freejoint/>
      <geom type="box" size="0.1 0.045 0.018" mass="0.5" rgba="0 0.45 0.7 1"/>
      <geom type="box" size="0.022 0.025 0.018" pos="0.11 0 0.026" mass="0.04" contype="0" rgba="0 0.45 0.7 1"/>
      <body name="front_left_thigh" pos="0.08 0.058 0" childclass="thigh">
        <joint name="front_left_hip"/>
        <geom/>
        <body name="front_left_shin" pos="0 0 -0.07" childclass="shin">
          <joint name="front_left_knee"/>
          <geom/>
          <geom class="foot"/>
        </body>
      </body>
      <body name="front_right_thigh" pos="0.08 -0.058 0" childclass="thigh">
        <joint name="front_right_hip"/>
        <geom/>
        <body name="front_right_shin" pos="0 0 -0.07" childclass="shin">
          <joint name="front_right_knee"/>
          <geom/>
          <geom class="foot"/>
        </body>
      </body>
      <body name="rear_left_thigh" pos="-0.08 0.058 0" childclass="thigh">
        <joint name="rear_left_hip"/>
        <geom/>
        <body name="rear_left_shin" pos="0 0 -0.07" childclass="shin">
          <joint name="rear_left_knee"/>
          <geom/>
          <geom class="foot"/>
        </body>
      </body>
      <body name="rear_right_thigh" pos="-0.08 -0.058 0" childclass="thigh">
        <joint name="rear_right_hip"/>
        <geom/>
        <body name="rear_right_shin" pos="0 0 -0.07" childclass="shin">
          <joint name="rear_right_knee"/>
          <geom/>
          <geom class="foot"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="front_left_hip"/>
    <position joint="front_left_knee"/>
    <position joint="front_right_hip"/>
    <position joint="front_right_knee"/>
    <position joint="rear_left_hip"/>
    <position joint="rear_left_knee"/>
    <position joint="rear_right_hip"/>
    <position joint="rear_right_knee"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.134  1 0 0 0  0.5 -1  0.5 -1  0.5 -1  0.5 -1"/>
  </keyframe>
</mujoco>
