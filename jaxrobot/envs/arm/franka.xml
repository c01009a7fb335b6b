<!-- The Franka Emika Panda, from the figures in its URDF. The links are drawn as capsules that do
not collide. The hand and the fingers collide with geoms whose conaffinity has bit 0. -->
<mujoco model="franka">
  <compiler angle="radian"/>
  <default>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.93 0.93 0.93 1"/>
    <joint armature="0.01"/>
    <default class="hand">
      <geom type="box" contype="1" friction="1"/>
      <!-- The damping is the motor's: a finger moves at 0.2 m/s under its 13 N. -->
      <joint type="slide" axis="0 1 0" range="0 0.04" damping="65"/>
    </default>
  </default>
  <worldbody>
    <body name="link0" gravcomp="1">
      <geom type="cylinder" size="0.08 0.06" pos="0 0 0.045"/>
      <body name="link1" pos="0 0 0.333" gravcomp="1">
        <inertial mass="4.971" pos="0.004 0.002 -0.048" diaginertia="0.703 0.707 0.0091"/>
        <joint name="joint1" range="-2.8973 2.8973"/>
        <geom size="0.06" fromto="0 0 -0.2 0 0 0"/>
        <body name="link2" quat="1 -1 0 0" gravcomp="1">
          <inertial mass="0.647" pos="-0.003 -0.029 0.003" diaginertia="0.008 0.0281 0.026"/>
          <joint name="joint2" range="-1.7628 1.7628"/>
          <geom size="0.055" fromto="0 0 0 0 -0.316 0"/>
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0" gravcomp="1">
            <inertial mass="3.229" pos="0.028 0.039 -0.067" diaginertia="0.0372 0.0362 0.0108"/>
            <joint name="joint3" range="-2.8973 2.8973"/>
            <geom size="0.055" fromto="0 0 0 0.0825 0 0"/>
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0" gravcomp="1">
              <inertial mass="3.588" pos="-0.053 0.104 0.027" diaginertia="0.0259 0.0196 0.0283"/>
              <joint name="joint4" range="-3.0718 -0.0698"/>
              <geom size="0.055" fromto="0 0 0 -0.0825 0.1 0"/>
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0" gravcomp="1">
                <inertial mass="1.226" pos="-0.012 0.041 -0.038" diaginertia="0.0355 0.0295 0.0086"/>
                <joint name="joint5" range="-2.8973 2.8973"/>
                <geom size="0.048" fromto="0 0 -0.284 0 0 0"/>
                <body name="link6" quat="1 1 0 0" gravcomp="1">
                  <inertial mass="1.667" pos="0.06 -0.014 -0.011" diaginertia="0.002 0.0044 0.0054"/>
                  <joint name="joint6" range="-0.0175 3.7525"/>
                  <geom size="0.045" fromto="0 0 0 0.088 0 0"/>
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0" gravcomp="1">
                    <inertial mass="0.736" pos="0.011 -0.004 0.062" diaginertia="0.0125 0.01 0.0048"/>
                    <joint name="joint7" range="-2.8973 2.8973"/>
                    <geom type="cylinder" size="0.042" fromto="0 0 0 0 0 0.085"/>
                    <body name="hand" pos="0 0 0.107" euler="0 0 -0.7853981634" childclass="hand" gravcomp="1">
                      <inertial mass="0.71" pos="0 0 0.02" diaginertia="0.0025 0.0007 0.0022"/>
                      <!-- The hull narrows towards the fingers. -->
                      <geom name="hand" size="0.0316 0.102 0.025" pos="0 -0.002 -0.001"/>
                      <geom name="palm" size="0.02 0.102 0.021" pos="0 -0.002 0.045"/>
                      <site name="tool" pos="0 0 0.1034"/>
                      <body name="left_finger" pos="0 0 0.0584" gravcomp="1">
                        <inertial mass="0.015" pos="0 0.015 0.022" diaginertia="4e-6 4e-6 1e-6"/>
                        <joint name="left_finger"/>
                        <geom name="left_pad" size="0.00875 0.0076 0.00925" pos="0 0.00758 0.04525" rgba="0.2 0.2 0.2 1"/>
                        <geom name="left_diagonal" size="0.00875 0.0035 0.01175" pos="0 0.0159 0.02835" euler="0.5235987756 0 0"/>
                        <geom name="left_mount" size="0.011 0.0075 0.01" pos="0 0.0185 0.011"/>
                      </body>
                      <body name="right_finger" pos="0 0 0.0584" quat="0 0 0 1" gravcomp="1">
                        <inertial mass="0.015" pos="0 0.015 0.022" diaginertia="4e-6 4e-6 1e-6"/>
                        <joint name="right_finger"/>
                        <geom name="right_pad" size="0.00875 0.0076 0.00925" pos="0 0.00758 0.04525" rgba="0.2 0.2 0.2 1"/>
                        <geom name="right_diagonal" size="0.00875 0.0035 0.01175" pos="0 0.0159 0.02835" euler="0.5235987756 0 0"/>
                        <geom name="right_mount" size="0.011 0.0075 0.01" pos="0 0.0185 0.011"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="left_finger" joint2="right_finger"/>
  </equality>
  <actuator>
    <motor name="joint1" joint="joint1" ctrlrange="-87 87"/>
    <motor name="joint2" joint="joint2" ctrlrange="-87 87"/>
    <motor name="joint3" joint="joint3" ctrlrange="-87 87"/>
    <motor name="joint4" joint="joint4" ctrlrange="-87 87"/>
    <motor name="joint5" joint="joint5" ctrlrange="-12 12"/>
    <motor name="joint6" joint="joint6" ctrlrange="-12 12"/>
    <motor name="joint7" joint="joint7" ctrlrange="-12 12"/>
    <motor name="left_finger" joint="left_finger"/>
    <motor name="right_finger" joint="right_finger"/>
  </actuator>
</mujoco>
