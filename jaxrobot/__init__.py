from jaxrobot.kernels import fuse
