import jax, jax.numpy as jnp
from jaxrobot.kernels import fuse
from jaxrobot.physics.model import load_model
from jaxrobot.physics.dynamics import Dynamics
from jaxrobot.physics.hard import HardEngine
from jaxrobot.physics.state import *
ENGINES=()
class Simulator:
    def __init__(self, src, gradient="cone", fused=True):
        self.model=load_model(src); self.e=HardEngine(Dynamics(self.model),gradient,fuse if fused else jax.jit)
    def init(self,qpos):
        return State(jnp.asarray(qpos),jnp.zeros(self.model.nv),jnp.zeros(0),jnp.int32(0),jnp.zeros(()),self.e.warm())
    def step(self,s,u): return self.e.step(s,Inputs(u,{}),jnp.asarray(.1))
