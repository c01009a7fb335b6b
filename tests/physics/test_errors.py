import jax
import numpy as np
import pytest

import jaxrobot as jr
from tests.physics.models import FLOOR, scene

BALL = '<body name="ball" pos="0 0 1"><freejoint/><geom name="skin" size="0.1"/></body>'
ARM = '<body><joint name="elbow"/><geom size="0.1"/></body>'


def test_a_missing_or_malformed_file_is_named(tmp_path):
    with pytest.raises(jr.InputError, match=r"absent\.xml does not exist"):
        jr.Simulator(tmp_path / "absent.xml")
    (tmp_path / "broken.xml").write_text("<mujoco>\n<worldbody>\n<body></mujoco>")
    with pytest.raises(jr.InputError, match=r"(?s)broken\.xml is not a valid model.*[Ll]ine"):
        jr.Simulator(tmp_path / "broken.xml")


@pytest.mark.parametrize(
    ("bodies", "rest", "message"),
    [
        (FLOOR, "", "no joints"),
        (
            ARM,
            '<actuator><motor name="drive" joint="elbow" damping="1"/></actuator>',
            "'drive' has damping",
        ),
        (
            '<body><joint name="elbow" stiffness="1 2"/><geom size="1"/></body>',
            "",
            "'elbow' has polynomial",
        ),
        (
            '<flexcomp name="cloth" type="grid" count="2 2 1" dim="2" spacing=".1 .1 .1"><edge equality="true"/></flexcomp>',
            "",
            "(?i)flex",
        ),
    ],
)
def test_an_unsupported_feature_is_refused_by_name(bodies, rest, message):
    with pytest.raises(jr.InputError, match=message):
        jr.Simulator(scene(bodies, rest))


def test_wrong_arguments_are_named():
    model = scene(ARM, '<actuator><motor joint="elbow"/></actuator>')
    sim = jr.Simulator(model)
    mistakes = {
        "cone, signorini, exact": lambda: jr.Simulator(model, "smooth"),
        "hard, mjx": lambda: jr.Simulator(model, engine="bullet"),
        "relaxation is -1": lambda: jr.Simulator(model, relaxation=-1),
        r"ctrl has shape \(3,\), but must have shape \(1,\)": lambda: sim.step(
            sim.init(), np.zeros(3)
        ),
        "qpos has shape": lambda: sim.init(np.zeros(2)),
        "use jax.vmap": lambda: sim.step(jax.vmap(sim.init)(np.zeros((4, 1))), np.zeros(1)),
        "parameter 'geom_rgba'.*body_mass": lambda: sim.step(sim.init(), params={"geom_rgba": 1}),
        "body_mass has shape": lambda: sim.step(sim.init(), params={"body_mass": 1}),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(jr.InputError, match=message):
            mistake()
