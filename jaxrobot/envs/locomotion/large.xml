<!-- A 45.4 kg quadruped of the HOUND class. The legs' inertias and the servo gains are our own. -->
<mujoco model="large quadruped">
  <compiler angle="radian"/>
  <option timestep="0.00625" integrator="implicitfast"/>

  <default>
    <joint armature="0.03" damping="0.2" axis="0 1 0"/>
    <geom contype="0" conaffinity="1" condim="3" friction="1" rgba="0.20 0.23 0.28 1"/>
    <position kp="200" kv="3.5" forcerange="-200 200" inheritrange="1"/>
    <default class="abduction"><joint axis="1 0 0" range="-0.85 0.85"/></default>
    <default class="hip"><joint range="-1.5 3.5"/></default>
    <default class="knee">
      <joint range="-2.8 -0.4"/>
      <position forcerange="-400 400"/>
    </default>
    <default class="motor">
      <geom type="cylinder" size="0.076 0.05" zaxis="0 1 0" conaffinity="0"/>
    </default>
    <default class="thigh">
      <geom type="capsule" size="0.03" fromto="0 0 0 0 0 -0.328" rgba="0.86 0.88 0.9 1"/>
    </default>
    <default class="calf"><geom type="capsule" size="0.017" fromto="0 0 0 0 0 -0.32"/></default>
    <default class="foot"><geom size="0.036" pos="0 0 -0.35" rgba="0.1 0.1 0.12 1"/></default>
  </default>

  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3" directional="true"/>
    <geom name="floor" type="plane" size="0 0 1" contype="1" conaffinity="0" rgba="0.9 0.9 0.88 1"/>
    <body name="trunk" pos="0 0 0.75">
      <freejoint/>
      <inertial pos="0 0 0" mass="18.75" diaginertia="0.215 0.834 0.984"/>
      <geom type="box" size="0.265 0.15 0.09" rgba="0.16 0.45 0.75 1"/>
      <geom type="box" size="0.45 0.06 0.06" conaffinity="0"/>
      <geom type="box" size="0.006 0.05 0.02" pos="0.456 0 0.02" conaffinity="0" rgba="0.93 0.55 0.16 1"/>
      <body name="FR_hip" pos="0.349 -0.1 0">
        <inertial pos="0 0 0" mass="4.29" diaginertia="0.0098 0.0124 0.0098"/>
        <joint name="FR_hip" class="abduction"/>
        <geom class="motor" pos="0 -0.035 0"/>
        <body name="FR_thigh" pos="0 -0.1135 0">
          <inertial pos="0 0 -0.096" mass="1.64" diaginertia="0.018 0.018 0.0016"/>
          <joint name="FR_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.328">
            <inertial pos="0 0 -0.126" mass="0.74" diaginertia="0.012 0.012 0.0002"/>
            <joint name="FR_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="FR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="FL_hip" pos="0.349 0.1 0">
        <inertial pos="0 0 0" mass="4.29" diaginertia="0.0098 0.0124 0.0098"/>
        <joint name="FL_hip" class="abduction"/>
        <geom class="motor" pos="0 0.035 0"/>
        <body name="FL_thigh" pos="0 0.1135 0">
          <inertial pos="0 0 -0.096" mass="1.64" diaginertia="0.018 0.018 0.0016"/>
          <joint name="FL_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.328">
            <inertial pos="0 0 -0.126" mass="0.74" diaginertia="0.012 0.012 0.0002"/>
            <joint name="FL_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="FL" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.349 -0.1 0">
        <inertial pos="0 0 0" mass="4.29" diaginertia="0.0098 0.0124 0.0098"/>
        <joint name="RR_hip" class="abduction"/>
        <geom class="motor" pos="0 -0.035 0"/>
        <body name="RR_thigh" pos="0 -0.1135 0">
          <inertial pos="0 0 -0.096" mass="1.64" diaginertia="0.018 0.018 0.0016"/>
          <joint name="RR_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.328">
            <inertial pos="0 0 -0.126" mass="0.74" diaginertia="0.012 0.012 0.0002"/>
            <joint name="RR_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="RR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.349 0.1 0">
        <inertial pos="0 0 0" mass="4.29" diaginertia="0.0098 0.0124 0.0098"/>
        <joint name="RL_hip" class="abduction"/>
        <geom class="motor" pos="0 0.035 0"/>
        <body name="RL_thigh" pos="0 0.1135 0">
          <inertial pos="0 0 -0.096" mass="1.64" diaginertia="0.018 0.018 0.0016"/>
          <joint name="RL_thigh" class="hip"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.328">
            <inertial pos="0 0 -0.126" mass="0.74" diaginertia="0.012 0.012 0.0002"/>
            <joint name="RL_calf" class="knee"/>
            <geom class="calf"/>
            <geom name="RL" class="foot"/>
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
    <key name="home" qpos="0 0 0.5086 1 0 0 0  0 0.83 -1.6  0 0.83 -1.6  0 0.83 -1.6  0 0.83 -1.6"
         ctrl="0 0.83 -1.6  0 0.83 -1.6  0 0.83 -1.6  0 0.83 -1.6"/>
  </keyframe>
</mujoco>
