"""From a finished job's stored files to the scene that its plots and its report show."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import orjson

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.distances.spaces import MatrixSpace
from kentron.jobs.engines.messages import decode_arrays
from kentron.methods.earlier_job import example_output
from kentron.methods.explanation.rows import rows_for_model
from kentron.models.model import Model
from kentron.models.serialization import DOCUMENT
from kentron.preprocessing.batches import encode_batch
from kentron.preprocessing.proximities import read_proximities
from kentron.preprocessing.rows import complete, prepare_new_rows
from kentron.report.scene import HEAT_MAP_ROWS, NAMED_ROWS, Scene, Tree
from kentron.report.views import show_proximities, show_rows
from kentron.schemas.explain import ExplainOptions
from kentron.tables.source import TableSource
from kentron.tables.table import Table
from kentron.worker.context import CallContext
from kentron.worker.files import CallFiles

_SAMPLE_ROWS = 6000  # a scatter plot shows no more
_SAMPLE_CELLS = 1 << 21  # 16 MiB, which makes the sample smaller for wide rows
_MATRIX_ROWS = 1000  # of a proximity matrix, whose layout takes cubic time
_MAX_NAMES = 1_000_000  # more are not worth loading, since only plots of few rows show names
_BLOCK_LABELS = 1 << 22  # 16 MiB of labels are read at a time

type _Shapes = dict[str, tuple[int, ...]]


def plot_data(context: CallContext, record: str = "request") -> Scene:
    """`record` is the part that has the job's task, options, result and list of arrays."""
    job = (files := context.files).read_json(record)
    scene = Scene(job["task"], orjson.loads(job["result"]), orjson.loads(job["options"]))
    shapes = {name: info.shape for name, info in decode_arrays(job["arrays"]).items()}
    if scene.task == "explain" and "job/record" in files.parts:
        explained = plot_data(_as_earlier_job(context), "record")
        return replace(explained, explanation=scene.result)
    if scene.task == "explain":
        _add_explained_rows(scene, context)
    elif "labels" in shapes:
        _add_clusters(scene, context, shapes)
    elif "contingency" in shapes:
        scene.matrix = files.read_array("arrays/contingency")
    elif "matrix" in shapes:
        _sample_matrix(scene, files.read_array("arrays/matrix"), _row_names(files, shapes))
    else:
        scene.height = shapes["data" if "data" in shapes else "neighbors"][0]
    return scene


def _as_earlier_job(context: CallContext) -> CallContext:
    return replace(context, files=context.files.under("job/"))


def _add_clusters(scene: Scene, context: CallContext, shapes: _Shapes) -> None:
    files, (scene.height,) = context.files, shapes["labels"]
    if is_fitted := "sizes" in shapes:
        model = files.read_model("") if DOCUMENT in files.parts else None
        scene.sizes, scene.noise = files.read_array("arrays/sizes"), scene.result.get("noise", 0)
    else:
        model = _earlier_model(files)
        _count_labels(scene, files, len(model.sizes))
    if not scene.population:
        return
    rows, scene.labels = _sample_rows(files, scene, _sample_size(model))
    needs_names = len(rows) <= NAMED_ROWS or "merges" in shapes
    names = _row_names(files, shapes) if needs_names else None
    scene.names = _names_of(rows, names)
    if "centers" in shapes:
        scene.centers = _read_cells(files, "arrays/centers")
    if "breaks" in shapes:
        scene.breaks = files.read_array("arrays/breaks")
    if "merges" in shapes:
        labels = files.read_array("arrays/labels")
        is_sampled = "tree_rows" in shapes
        leaves = files.read_array("arrays/tree_rows") if is_sampled else np.flatnonzero(labels >= 0)
        merges = files.read_array("arrays/merges")
        scene.tree = Tree(merges, leaves, labels[leaves], _names_of(leaves, names))
    if not model:
        given = read_proximities(context.read_table(), kind := scene.options["input"])
        matrix = given.matrix if kind == "dissimilarity" else given.dissimilarities()
        show_proximities(scene, MatrixSpace(matrix).subset(rows))
        return
    scene.cluster_names, preprocessor = model.cluster_names, model.preprocessor
    table = context.with_source(partial(_take, model, rows), may_split=True)
    if is_fitted:
        prepared = prepare_new_rows(table, preprocessor)
    else:
        complete(prepared := encode_batch(table, preprocessor, preprocessor.find_columns(table)))
        if (kept := prepared.kept) is not None:
            scene.labels, scene.names = scene.labels[kept], _names_of(kept, scene.names)
    show_rows(scene, prepared)


def _add_explained_rows(scene: Scene, context: CallContext) -> None:
    """An `explain` job that was sent rows keeps no labels, so its model gives them again."""
    model = _earlier_model(context.files)
    options = ExplainOptions(job="example", refits=0, seed=scene.options["seed"])
    read = partial(rows_for_model, model=model, options=options)
    explained = context.with_source(read, may_split=True)
    counts = np.bincount(explained.labels + 1, minlength=len(model.sizes) + 1)
    scene.noise, scene.sizes, scene.height = int(counts[0]), counts[1:], len(explained.labels)
    rows = _drawn(scene.height, _sample_size(model))
    scene.explanation, scene.labels = scene.result, explained.labels[rows]
    scene.cluster_names = model.cluster_names
    show_rows(scene, explained.prepared.subset(rows))


def _earlier_model(files: CallFiles) -> Model:
    model = files.source_model() if f"source/{DOCUMENT}" in files.parts else example_output().model
    assert model
    return model


def _take(model: Model, rows: Indices, source: TableSource) -> Table:
    source.sample(model.preprocessor.categorical_columns())
    return source.take(rows)


def _read_cells(files: CallFiles, name: str) -> list[list[Any]]:
    """An array that has text in it is stored as JSON."""
    is_json = bytes(files.read(name)[:1]) == b"["
    return list(files.read_json(name) if is_json else files.read_array(name).tolist())


def _row_names(files: CallFiles, shapes: _Shapes) -> list[str] | None:
    has_names = shapes.get("row_names", (math.inf,))[0] <= _MAX_NAMES
    return files.read_json("arrays/row_names") if has_names else None


def _names_of(rows: Indices, names: list[str] | None) -> list[str] | None:
    return names and [names[row] or "" for row in rows]


def _sample_size(model: Model | None) -> int:
    if not model:
        return _MATRIX_ROWS
    return min(_SAMPLE_ROWS, _SAMPLE_CELLS // sum(model.preprocessor.widths()))


def _drawn(height: int, count: int) -> Indices:
    return np.sort(np.random.default_rng(0).choice(height, min(height, count), replace=False))


def _label_blocks(files: CallFiles, scene: Scene) -> Iterator[tuple[int, Labels, Flags]]:
    """Each block's first row, its labels, and which of its rows were not left out."""
    # Noise has the same label as a row left out, but it has a score or a distance.
    scores = "arrays/distances" if scene.task == "predict" else "arrays/outlier_scores"
    for start in range(0, scene.height, _BLOCK_LABELS):
        block = range(start, min(start + _BLOCK_LABELS, scene.height))
        is_used = (labels := files.read_rows("arrays/labels", block)) >= 0
        if scores in files.parts and not is_used.all():
            is_used |= ~np.isnan(files.read_rows(scores, block))
        yield start, labels, is_used


def _count_labels(scene: Scene, files: CallFiles, k: int) -> None:
    counts = np.zeros(k + 1, np.int64)
    for _, labels, is_used in _label_blocks(files, scene):
        own = np.bincount(labels[is_used] + 1, minlength=len(counts))
        own[: len(counts)] += counts
        counts = own
    scene.noise, scene.sizes = int(counts[0]), counts[1:]


def _sample_rows(files: CallFiles, scene: Scene, size: int) -> tuple[Indices, Labels]:
    """About `size` of the rows that were used, and their labels."""
    # Each cluster's typical row is always drawn, so that a small cluster still appears.
    typical = [cluster["typical_row"] for cluster in scene.result.get("profile", [])[:size]]
    drawn = _drawn(scene.height, size * scene.height // scene.population)
    wanted, rows, labels = np.union1d(np.array(typical, np.int64), drawn), [], []
    for start, block, is_used in _label_blocks(files, scene):
        own = wanted[slice(*wanted.searchsorted([start, start + len(block)]))] - start
        rows.append(start + own[is_used[own]])
        labels.append(block[own[is_used[own]]])
    return np.concatenate(rows), np.concatenate(labels)


def _sample_matrix(scene: Scene, matrix: Floats, names: list[str] | None) -> None:
    count = len(matrix) if matrix.ndim == 2 else int((1 + (1 + 8 * len(matrix)) ** 0.5) / 2)
    rows = np.arange(0, count, step := count // HEAT_MAP_ROWS + 1)
    if matrix.ndim == 2:
        scene.matrix = matrix[::step, :: matrix.shape[1] // HEAT_MAP_ROWS + 1]
    elif count > 1:
        low, high = np.minimum(rows[:, None], rows), np.maximum(rows[:, None], rows)
        condensed = low * count - low * (low + 1) // 2 + high - low - 1
        entries = matrix[np.where(low < high, condensed, 0)]
        scene.matrix = np.where(low < high, entries, float(scene.options["output"] == "similarity"))
    scene.height = count
    scene.names = _names_of(rows, names) if names and len(names) == count else None
