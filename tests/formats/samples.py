"""Small navigation files, written for a test."""

import json
import pathlib

import numpy as np
import pytest
import yaml
from PIL import Image

SHARED = pathlib.Path(__file__).parents[3] / "shared/data"
needs_shared = pytest.mark.skipif(not (SHARED / "nav2").exists(), reason="no real files")


def write_map(folder, pixels, image="map.png", **settings):
    Image.fromarray(np.asarray(pixels, getattr(pixels, "dtype", np.uint8))).save(folder / image)
    defaults = {"image": image, "resolution": 0.1, "origin": [0, 0, 0], "negate": 0}
    defaults |= {"occupied_thresh": 0.65, "free_thresh": 0.25}
    return write_yaml(folder / "map.yaml", defaults | settings)


def write_yaml(file, content):
    file.write_text(yaml.safe_dump(content, allow_unicode=True, sort_keys=False), "utf-8")
    return file


def write_graph(folder, nodes, edges):
    """Nodes are (id, x, y, metadata), and edges (id, start, end, metadata)."""
    features = [
        {
            "properties": {"id": id, "metadata": metadata},
            "geometry": {"type": "Point", "coordinates": [x, y]},
        }
        for id, x, y, metadata in nodes
    ] + [
        {
            "properties": {"id": id, "startid": start, "endid": end, "metadata": metadata},
            "geometry": {"type": "MultiLineString"},
        }
        for id, start, end, metadata in edges
    ]
    file = folder / "graph.geojson"
    file.write_text(json.dumps({"features": features}, ensure_ascii=False), "utf-8")
    return file
