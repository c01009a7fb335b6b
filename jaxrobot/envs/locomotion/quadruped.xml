<!-- A 12.7 kg quadruped of the Go1 class. The links' inertias are those of their simple shapes. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <!-- The iterations are for the soft engine, which diverges with too few at this timestep. -->
  <option timestep="0.00625" iterations="10" ls_iterations="8"/>

  <default>
    <joint armature="0.005" damping="0.5" axis="0 1 0"/>
    <geom contype="0" conaffinity="0" rgba="0.20 0.23 0.28 1"/>
    <position kp="35" forcerange="-23.7 23.7" inheritrange="1"/>
    <default class="shell"><geom rgba="0.93 0.55 0.16 1"/></default>
    <default class="abduction"><joint axis="1 0 0" range="-0.85 0.85"/></default>
    <default class="hip"><joint range="-0.7 3.5"/></default>
    <default class="knee">
      <joint range="-2.8 -0.85"/>
      <position forcerange="-35.55 35.55"/>
    </default>
    <default class="motor"><geom type="cylinder" size="0.044 0.02" zaxis="0 1 0"/></default>
    <default class="thigh">
      <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.213" rgba="0.86 0.88 0.9 1"/>
    </default>
    <default class="calf"><geom type="capsule" size="0.011" fromto="0 0 0 0 0 -0.213"/></default>
    <default class="foot">
      <geom size="0.023" pos="0 0 -0.213" conaffinity="1" friction="0.6" rgba="0.1 0.1 0.12 1"/>
      <site pos="0 0 -0.213" size="0.005"/>
    </default>
  </default>

  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3" directional="true"/>
    <geom name="floor" type="plane" size="0 0 1" contype="1" friction="0.6" rgba="0.9 0.9 0.88 1"/>
    <body name="trunk" pos="0 0 0.45">
      <freejoint/>
      <inertial pos="0 0 0" mass="5.2" diaginertia="0.017 0.063 0.072"/>
      <geom class="shell" type="box" size="0.135 0.075 0.05"/>
      <geom type="box" size="0.09 0.05 0.008" pos="-0.01 0 0.058"/>
      <geom class="shell" type="box" size="0.05 0.045 0.045" pos="0.185 0 0"/>
      <geom class="shell" type="box" size="0.05 0.045 0.045" pos="-0.185 0 0"/>
      <geom class="shell" type="box" size="0.03 0.05 0.036" pos="0.265 0 0.012"/>
      <geom type="box" size="0.004 0.04 0.016" pos="0.299 0 0.02" rgba="0.15 0.7 0.85 1"/>
      <body name="FR_hip" pos="0.188 -0.047 0">
        <inertial pos="0 0 0" mass="0.68" diaginertia="0.00042 0.00066 0.00042"/>
        <joint name="FR_hip" class="abduction"/>
        <geom class="motor" pos="0 -0.035 0"/>
        <body name="FR_thigh" pos="0 -0.08 0">
          <inertial pos="0 0 -0.031" mass="1.01" diaginertia="0.0045 0.0045 0.0008"/>
          <joint name="FR_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <inertial pos="0 0 -0.146" mass="0.196" diaginertia="0.0013 0.0013 0.00003"/>
            <joint name="FR_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="FR" class="foot"/>
            <site name="FR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="FL_hip" pos="0.188 0.047 0">
        <inertial pos="0 0 0" mass="0.68" diaginertia="0.00042 0.00066 0.00042"/>
        <joint name="FL_hip" class="abduction"/>
        <geom class="motor" pos="0 0.035 0"/>
        <body name="FL_thigh" pos="0 0.08 0">
          <inertial pos="0 0 -0.031" mass="1.01" diaginertia="0.0045 0.0045 0.0008"/>
          <joint name="FL_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <inertial pos="0 0 -0.146" mass="0.196" diaginertia="0.0013 0.0013 0.00003"/>
            <joint name="FL_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="FL" class="foot"/>
            <site name="FL" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.188 -0.047 0">
        <inertial pos="0 0 0" mass="0.68" diaginertia="0.00042 0.00066 0.00042"/>
        <joint name="RR_hip" class="abduction"/>
        <geom class="motor" pos="0 -0.035 0"/>
        <body name="RR_thigh" pos="0 -0.08 0">
          <inertial pos="0 0 -0.031" mass="1.01" diaginertia="0.0045 0.0045 0.0008"/>
          <joint name="RR_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.213">
            <inertial pos="0 0 -0.146" mass="0.196" diaginertia="0.0013 0.0013 0.00003"/>
            <joint name="RR_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="RR" class="foot"/>
            <site name="RR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.188 0.047 0">
        <inertial pos="0 0 0" mass="0.68" diaginertia="0.00042 0.00066 0.00042"/>
        <joint name="RL_hip" class="abduction"/>
        <geom class="motor" pos="0 0.035 0"/>
        <body name="RL_thigh" pos="0 0.08 0">
          <inertial pos="0 0 -0.031" mass="1.01" diaginertia="0.0045 0.0045 0.0008"/>
          <joint name="RL_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.213">
            <inertial pos="0 0 -0.146" mass="0.196" diaginertia="0.0013 0.0013 0.00003"/>
            <joint name="RL_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="RL" class="foot"/>
            <site name="RL" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="FR_hip" joint="FR_hip"/>
    <position name="FR_thigh" joint="FR_thigh"/>
    <position name="FR_calf" joint="FR_calf" class="knee"/>
    <position name="FL_hip" joint="FL_hip"/>
    <position name="FL_thigh" joint="FL_thigh"/>
    <position name="FL_calf" joint="FL_calf" class="knee"/>
    <position name="RR_hip" joint="RR_hip"/>
    <position name="RR_thigh" joint="RR_thigh"/>
    <position name="RR_calf" joint="RR_calf" class="knee"/>
    <position name="RL_hip" joint="RL_hip"/>
    <position name="RL_thigh" joint="RL_thigh"/>
    <position name="RL_calf" joint="RL_calf" class="knee"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.2915 1 0 0 0  -0.05 0.9 -1.8  0.05 0.9 -1.8  -0.05 0.9 -1.8  0.05 0.9 -1.8"
         ctrl="-0.05 0.9 -1.8  0.05 0.9 -1.8  -0.05 0.9 -1.8  0.05 0.9 -1.8"/>
  </keyframe>
</mujoco>
