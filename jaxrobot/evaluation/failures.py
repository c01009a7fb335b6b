"""Failed episodes, grouped by how they ended."""

import collections
from typing import Any

import numpy as np

from jaxrobot.evaluation.stream import Columns


def failure_groups(table: Columns) -> list[dict[str, Any]]:
    """A row for each mix of the table's text columns, largest first, with an episode to replay."""
    failed = np.flatnonzero(~table["success"])
    texts = {name: column[failed] for name, column in table.items() if column.dtype.kind in "OU"}
    groups = collections.defaultdict(list)
    for episode, *words in zip(table["episode"][failed].tolist(), *texts.values(), strict=True):
        groups[tuple(map(str, words))].append(episode)
    return [
        {"episodes": len(episodes), **dict(zip(texts, words, strict=True)), "example": episodes[0]}
        for words, episodes in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
