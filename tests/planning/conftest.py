import functools
import json

import pytest

from jaxrobot.cli import main, mpc, plan
from jaxrobot.cli.ablate import planning


@pytest.fixture(scope="package", autouse=True)
def models_are_traced_once():
    """Commands and tests get the same objects for the same arguments. Tracing them takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("load_quadruped", "Planner", "PointMass", "Mpc", "Controller"):
            users = [module for module in (plan, planning, mpc) if hasattr(module, name)]
            cached = functools.cache(getattr(users[0], name))
            for module in users:
                patch.setattr(module, name, cached)
        yield


@pytest.fixture(scope="package")
def command(tmp_path_factory):
    def run(line):
        out = tmp_path_factory.mktemp("run")
        main([*line.split(), "--out", str(out)])
        assert (out / "report.html").exists()
        return json.loads((out / "summary.json").read_text()), out

    return run
