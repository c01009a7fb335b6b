"""The run folder: configuration, summary, tables, checkpoints and report."""

from jaxrobot.runs.checkpoints import load_params
from jaxrobot.runs.config import read_config, read_toml
from jaxrobot.runs.folder import FORMAT_VERSION, RunFolder, new_run, read_summary, read_table
from jaxrobot.runs.report import Animation, Section, Shape, Table, plot

__all__ = [
    "FORMAT_VERSION",
    "Animation",
    "RunFolder",
    "Section",
    "Shape",
    "Table",
    "load_params",
    "new_run",
    "plot",
    "read_config",
    "read_summary",
    "read_table",
    "read_toml",
]
