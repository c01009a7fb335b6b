import pathlib
import re

import jaxrobot

ORDER = "errors trees geometry kernels solvers formats runs physics envs policies evaluation planning training interop cli".split()  # noqa: SIM905


def test_a_package_imports_only_from_those_above_it():
    root = pathlib.Path(jaxrobot.__file__).parent
    for file in root.glob("*/**/*.py"):
        own = ORDER.index(file.relative_to(root).parts[0])
        imported = re.findall(r"from jaxrobot(?:\.| import )([a-z]+)", file.read_text("utf-8"))
        assert max(map(ORDER.index, imported), default=0) <= own, file
