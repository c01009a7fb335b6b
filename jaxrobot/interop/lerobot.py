"""Episodes as a LeRobot dataset of format v3.0. LeRobot needs PyTorch, and is not imported."""

import contextlib
import itertools
import json
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import imageio.v2 as imageio
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_EPISODES_IN_A_FILE = 100
_FILES_IN_A_CHUNK = 1000
_PLACE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _VIDEO = f"data/{_PLACE}.parquet", f"videos/{{video_key}}/{_PLACE}.mp4"
_QUANTILES = {f"q{percent:02}": percent / 100 for percent in (1, 10, 50, 90, 99)}
_SAMPLED = 8  # every so many frames, rows and columns of a video count in its statistics

Statistics = dict[str, np.ndarray]


class Demonstration(NamedTuple):
    """By the name of a feature: an array with a row for each step, and a picture for each step."""

    arrays: dict[str, np.ndarray]
    videos: dict[str, Iterable[np.ndarray]]


def _statistics(values: np.ndarray) -> Statistics:
    values = values.astype(float).reshape(len(values), *(values.shape[1:] or [1]))
    moments = {name: getattr(values, name)(0) for name in ("min", "max", "mean", "std")}
    quantiles = dict(
        zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values()), 0), strict=True)
    )
    return {**moments, "count": np.array([len(values)]), **quantiles}


def _pooled(parts: Sequence[Statistics]) -> dict[str, list[Any]]:
    """Quantiles are the weighted means of the episodes' own, as in LeRobot."""
    each = {name: np.array([part[name] for part in parts]) for name in parts[0]}
    counts = each["count"][:, 0]
    pooled = {name: np.average(values, 0, counts) for name, values in each.items()}
    variance = np.average(each["std"] ** 2 + (each["mean"] - pooled["mean"]) ** 2, 0, counts)
    pooled |= {"min": each["min"].min(0), "max": each["max"].max(0), "std": np.sqrt(variance)}
    return {name: x.tolist() for name, x in (pooled | {"count": each["count"].sum(0)}).items()}


def _column(values: np.ndarray) -> pa.Array:
    return (
        pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        if values.ndim > 1
        else pa.array(values)
    )


class _Writer:
    def __init__(self, root: pathlib.Path, task: str, fps: int) -> None:
        self._root, self._task, self._fps = root, task, fps
        self.episodes: list[dict[str, Any]] = []
        self.statistics: list[dict[str, Statistics]] = []
        self.features: dict[str, dict[str, Any]] = {}
        self.frames = 0

    def path(self, name: str) -> pathlib.Path:
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        return self._root / name

    def _film(self, key: str, pictures: Iterable[np.ndarray], video: Any) -> Statistics:
        samples = []
        for number, picture in enumerate(pictures):
            video.append_data(picture)
            if number % _SAMPLED == 0:
                samples.append(picture[::_SAMPLED, ::_SAMPLED].reshape(-1, 3, 1, 1) / 255)
        height, width, _ = picture.shape
        about = {"height": height, "width": width, "channels": 3, "fps": self._fps}
        about |= {"codec": "h264", "pix_fmt": "yuv420p"}
        self.features[key] = {
            "dtype": "video",
            "shape": picture.shape,
            "names": ["height", "width", "channels"],
            "info": {f"video.{name}": value for name, value in about.items()}
            | {"has_audio": False},
        }
        return _statistics(np.concatenate(samples)) | {"count": np.array([len(samples)])}

    def _columns(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        steps = np.arange(len(arrays["action"]))
        columns: dict[str, Any] = {name: np.asarray(x, np.float32) for name, x in arrays.items()}
        columns |= {
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, len(self.episodes)),
            "index": self.frames + steps,
            "task_index": 0 * steps,
        }
        for name, values in columns.items():
            self.features[name] = {
                "dtype": values.dtype.name,
                "shape": values.shape[1:] or [1],
                "names": None,
            }
        return columns

    def add_file(self, number: int, demonstrations: Iterable[Demonstration]) -> None:
        place = dict(
            zip(("chunk_index", "file_index"), divmod(number, _FILES_IN_A_CHUNK), strict=True)
        )
        first, tables, videos = self.frames, [], {}
        with contextlib.ExitStack() as files:
            for arrays, films in demonstrations:
                columns = self._columns(arrays)
                start, self.frames = self.frames, self.frames + len(columns["index"])
                statistics = {name: _statistics(values) for name, values in columns.items()}
                row = {
                    "episode_index": len(self.episodes),
                    "tasks": [self._task],
                    "length": self.frames - start,
                    "dataset_from_index": start,
                    "dataset_to_index": self.frames,
                    **{f"data/{name}": index for name, index in place.items()},
                    **{f"meta/episodes/{name}": 0 for name in place},
                }
                for key, pictures in films.items():
                    if key not in videos:
                        path = self.path(_VIDEO.format(video_key=key, **place))
                        videos[key] = files.enter_context(_open_video(path, self._fps))
                    statistics[key] = self._film(key, pictures, videos[key])
                    times = {"from_timestamp": start, "to_timestamp": self.frames}
                    located = place | {name: (at - first) / self._fps for name, at in times.items()}
                    row |= {f"videos/{key}/{name}": value for name, value in located.items()}
                for key, values in statistics.items():
                    row |= {f"stats/{key}/{name}": x.tolist() for name, x in values.items()}
                self.episodes.append(row)
                self.statistics.append(statistics)
                tables.append(pa.table({name: _column(x) for name, x in columns.items()}))
        pq.write_table(pa.concat_tables(tables), self.path(_DATA.format(**place)))


def _open_video(path: pathlib.Path, fps: int) -> Any:
    """Every second frame is a key frame, since training reads them at random."""
    options = ["-g", "2", "-preset", "veryfast", "-crf", "20"]
    return imageio.get_writer(
        path, fps=fps, quality=None, macro_block_size=2, output_params=options
    )


def _tasks(task: str) -> pa.Table:
    """LeRobot reads it with pandas, and looks tasks up by the index."""
    columns = [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": held,
            "metadata": None,
        }
        for name, kind, held in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    layout = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table({"task_index": [0], "task": [task]}, metadata={"pandas": json.dumps(layout)})


def write_dataset(
    root: pathlib.Path,
    demonstrations: Iterable[Demonstration],
    task: str,
    fps: int,
    robot: str,
    names: Mapping[str, Sequence[str]],
) -> dict[str, Any]:
    """Write at least one episode, and give the dataset's `info`. `names` label arrays' columns."""
    writer = _Writer(root, task, fps)
    for number, group in itertools.groupby(
        enumerate(demonstrations), lambda item: item[0] // _EPISODES_IN_A_FILE
    ):
        writer.add_file(number, (demonstration for _, demonstration in group))
    info = {
        "codebase_version": "v3.0",
        "robot_type": robot,
        "fps": fps,
        "total_episodes": len(writer.episodes),
        "total_frames": writer.frames,
        "total_tasks": 1,
        "chunks_size": _FILES_IN_A_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "splits": {"train": f"0:{len(writer.episodes)}"},
        "data_path": _DATA,
        "video_path": _VIDEO,
        "features": {
            key: feature | {"names": names.get(key, feature["names"])}
            for key, feature in writer.features.items()
        },
    }
    statistics = {
        key: _pooled([each[key] for each in writer.statistics]) for key in writer.features
    }
    episodes = writer.path("meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(pa.Table.from_pylist(writer.episodes), episodes)
    pq.write_table(_tasks(task), writer.path("meta/tasks.parquet"))
    for name, content in (("stats", statistics), ("info", info)):
        writer.path(f"meta/{name}.json").write_text(json.dumps(content, indent=1), "utf-8")
    return info
