from jaxrobot.kernels import fuse
from jaxrobot import solvers
from jaxrobot.physics import Simulator
