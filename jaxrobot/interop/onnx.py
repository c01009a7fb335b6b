"""A trained network as an ONNX model, from a robot's raw readings to its joint targets."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from jaxrobot.envs.locomotion import Walk
from jaxrobot.policies import Network

_OPSET, _IR_VERSION = 13, 7  # old enough for the runtimes on robots


def _target_range(env: Walk) -> np.ndarray:
    model = env.sim.model
    return np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1e9, 1e9]).T


def to_onnx(env: Walk, policy: Network, params: Any) -> onnx.ModelProto:
    """The input is `observation`, and the outputs are `action` and `joint_targets`, all batched."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def apply(operator: str, value: str, *operands: Any, name: str = "") -> str:
        names = [f"constant_{len(constants) + n}" for n in range(len(operands))]
        constants.extend(
            map(numpy_helper.from_array, (np.asarray(x, np.float32) for x in operands), names)
        )
        nodes.append(helper.make_node(operator, [value, *names], [name or f"value_{len(nodes)}"]))
        return nodes[-1].output[0]

    offset, scale = env.normalisation
    value = apply("Mul", apply("Sub", "observation", offset), scale)
    *hidden, last = policy.layers(params)
    for layer in hidden:
        value = apply("Elu", apply("Gemm", value, *layer))
    action = apply("Tanh", apply("Gemm", value, *last), name="action")
    targets = apply("Add", apply("Mul", action, env.action_scale), env.robot.stance)
    low, high = _target_range(env)
    apply("Min", apply("Max", targets, low), high, name="joint_targets")

    def batch(name: str, size: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])

    outputs = [batch(name, env.action_size) for name in ("action", "joint_targets")]
    graph = helper.make_graph(
        nodes, "policy", [batch("observation", len(offset))], outputs, constants
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(
        graph, producer_name="jaxrobot", opset_imports=opsets, ir_version=_IR_VERSION
    )


def describe(env: Walk) -> dict[str, Any]:
    """What a robot's control loop must know to run the model."""
    robot, starts = env.robot, np.cumsum([0, *(len(channel.offset) for channel in env.layout)])
    offset, scale = env.normalisation
    return {
        "control_hz": 1 / env.dt,
        "physics_hz": 1 / env.sim.timestep,
        "joints": list(robot.joints),
        "feet": list(robot.feet),
        "stance": robot.stance.tolist(),
        "torque": "clip(kp * (joint_targets - joint_angles) - kd * joint_speeds, ±torque_limit)",
        "kp": robot.kp.tolist(),
        "kd": robot.kd.tolist(),
        "joint_damping": robot.damping.tolist(),
        "torque_limit": [
            limit if limit < np.inf else None for limit in robot.torque_limit.tolist()
        ],
        "action_scale": env.action_scale,
        "stride_steps": env.stride_steps,
        "max_command": env.max_command.tolist(),
        "observation": [
            {
                "name": channel.name,
                "start": int(start),
                "size": len(channel.offset),
                "meaning": channel.meaning,
            }
            for channel, start in zip(env.layout, starts, strict=False)
        ],
        "normalisation_inside": {"offset": offset.tolist(), "scale": scale.tolist()},
    }
