import pathlib
import runpy

import pytest

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"


def test_identify_recovers_mass_and_friction():
    names = runpy.run_path(str(EXAMPLES / "identify.py"))
    assert (names["mass"], names["friction"]) == pytest.approx((2.5, 0.35), rel=0.005)


def test_own_environment_is_learned():
    assert runpy.run_path(str(EXAMPLES / "own_environment.py"))["result"].success_rate > 0.95
