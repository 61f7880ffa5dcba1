"""From a finished job to what its plots show."""

import math
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.matrix.columns import column_stats
from kentron.algorithms.matrix.labels import cluster_means
from kentron.algorithms.matrix.linear import principal_components, project
from kentron.jobs.engines.messages import decode_arrays
from kentron.preprocessing.features import Feature
from kentron.preprocessing.places import Place
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.proximities import read_proximities
from kentron.preprocessing.rows import prepare_new_rows
from kentron.report.plots import HEAT_MAP_ROWS
from kentron.report.scene import Scene, Tree
from kentron.tables.source import TableSource
from kentron.tables.table import Table
from kentron.worker.context import CallContext
from kentron.worker.files import CallFiles

_SAMPLE_ROWS = 6000  # a scatter plot shows no more, and their silhouettes stay quick
_SAMPLE_CELLS = 1 << 21  # 16 MiB, which makes the sample smaller for wide rows
_MATRIX_ROWS = 1000  # of a proximity matrix, whose layout takes cubic time
_MAX_LEVELS = 12  # of one column, so that others have room in the profile plot
_MAX_NAMES = 1_000_000  # more are not worth loading, since only plots of few rows show names
_BLOCK_LABELS = 1 << 22  # 16 MiB of labels are read at a time
_MAP_AXES = ["map of the distances, first axis", "second axis"]


def plot_data(context: CallContext) -> Scene:
    request = (files := context.files).read_json("request")
    result, options = orjson.loads(request["result"]), orjson.loads(request["options"])
    scene = Scene(request["task"], result, options)
    shapes = {name: info.shape for name, info in decode_arrays(request["arrays"]).items()}
    has_names = shapes.get("row_names", (math.inf,))[0] <= _MAX_NAMES
    names = files.read_json("arrays/row_names") if has_names else None
    if "arrays/matrix" in files.parts:
        _sample_matrix(scene, files.read_array("arrays/matrix"), names)
    if "arrays/sizes" not in files.parts:
        return scene

    scene.population = int(files.read_array("arrays/sizes").sum()) + result.get("noise", 0)
    preprocessor = files.read_model("").preprocessor if "model/model.json" in files.parts else None
    width = sum(preprocessor.widths()) if preprocessor else 0
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // width) if width else _MATRIX_ROWS
    rows, scene.labels = _sample_rows(files, scene, shapes["labels"][0], size)
    scene.names = _names_of(rows, names)
    k = max(result["k"], int(scene.labels.max()) + 1)  # noise is laid out as one more cluster
    if preprocessor:
        _view_rows(scene, context, preprocessor, rows, k)
    else:
        _view_proximities(scene, context.read_table(), rows, k)
    _set_noise_apart(scene, result["k"])
    if "arrays/merges" in files.parts:
        labels = files.read_array("arrays/labels")
        is_sampled = "arrays/tree_rows" in files.parts
        leaves = files.read_array("arrays/tree_rows") if is_sampled else np.flatnonzero(labels >= 0)
        merges = files.read_array("arrays/merges")
        scene.tree = Tree(merges, leaves, labels[leaves], _names_of(leaves, names))
    return scene


def _names_of(rows: Indices, names: list[str] | None) -> list[str] | None:
    return names and [names[row] or "" for row in rows]


def _sample_rows(files: CallFiles, scene: Scene, height: int, size: int) -> tuple[Indices, Labels]:
    """About `size` of the rows that were used, and their labels, with k for noise."""
    # Each cluster's typical row is always drawn, so that a small cluster still appears.
    typical = [cluster["typical_row"] for cluster in scene.result["profile"][:_SAMPLE_ROWS]]
    draws = min(height, size * height // scene.population)
    drawn = np.random.default_rng(0).choice(height, draws, replace=False)
    rows = np.union1d(np.array(typical, np.int64), drawn)
    blocks = np.split(rows, np.flatnonzero(np.diff(rows // _BLOCK_LABELS)) + 1)

    def read(name: str) -> NDArray[Any]:
        parts = [files.read_rows(name, range(b[0], b[-1] + 1))[b - b[0]] for b in blocks]
        return np.concatenate(parts)

    labels = read("arrays/labels")
    if scene.result.get("noise"):
        labels[(labels < 0) & ~np.isnan(read("arrays/outlier_scores"))] = scene.result["k"]
    return rows[labels >= 0], labels[labels >= 0]


def _set_noise_apart(scene: Scene, k: int) -> None:
    """Only the plot of the clusters shows noise. The others are about the clusters' rows."""
    members, noise = np.flatnonzero(scene.labels < k), np.flatnonzero(scene.labels == k)
    scene.noise, scene.noise_names = scene.view[noise], _names_of(noise, scene.names)
    if len(noise):
        scene.view, scene.labels = scene.view[members], scene.labels[members]
        scene.names, scene.centers = _names_of(members, scene.names), scene.centers[:k]
        scene.space = scene.space.subset(members) if scene.space and k else None
        scene.z_scores = {name: scores[:k] for name, scores in scene.z_scores.items()}


def _view_rows(
    scene: Scene, context: CallContext, preprocessor: Preprocessor, rows: Indices, k: int
) -> None:
    def take(source: TableSource) -> Table:
        source.sample(preprocessor.categorical_columns())
        return source.take(rows)

    files, features = context.files, preprocessor.features
    prepared = prepare_new_rows(context.with_source(take, may_split=True), preprocessor)
    values, codes = prepared.values.astype(np.float64), prepared.codes.astype(np.float64)
    scene.space = RowSpace(values, preprocessor.metric().fitted_to(values, with_missing_costs=True))

    is_as_given = len(features) <= 2 and not any(feature.is_category for feature in features)
    if is_as_given:
        scene.view = preprocessor.untransform(_filled(codes, scene.labels, k))
        scene.axes = [feature.name for feature in features]
        scene.breaks = files.read_array("arrays/breaks") if "arrays/breaks" in files.parts else None
    elif preprocessor.metric_type.order == 2 and min(values.shape) > 1:
        values = _filled(values, scene.labels, k)
        values /= np.abs(values).max() or 1
        mean, axes, shares = principal_components(values, values.mean(axis=0), None, 2)
        scene.view = project(values, mean, axes)
        scene.axes = [
            f"principal component {at + 1} ({share:.0%} of the variance)"
            for at, share in enumerate(shares)
        ]
    else:
        landmarks = np.arange(0, len(values), len(values) // HEAT_MAP_ROWS + 1)
        scene.view = _landmark_mds(scene.space.between(None, landmarks).matrix(), landmarks)
        scene.axes = _MAP_AXES
    has_centers = is_as_given and "arrays/centers" in files.parts
    scene.centers = (
        files.read_array("arrays/centers") if has_centers else _means(scene.view, scene.labels, k)
    )
    if is_as_given and preprocessor.places:
        _orient_as_map(scene, preprocessor.places[0])
    _add_traits(scene, features, codes, k)


def _orient_as_map(scene: Scene, place: Place) -> None:
    """Put longitude across, and the plot's edge in the widest stretch of it that has no rows."""
    order = [place.longitude, place.latitude]
    scene.view, scene.centers = scene.view[:, order], scene.centers[:, order]
    scene.axes = [scene.axes[at] for at in order]
    longitudes = np.sort(scene.view[:, 0])
    gaps = np.diff(longitudes, prepend=longitudes[-1] - 360)
    edge = longitudes[gaps.argmax()] - gaps.max() / 2
    for points in (scene.view, scene.centers):
        points[points[:, 0] < edge, 0] += 360


def _view_proximities(scene: Scene, table: Table, rows: Indices, k: int) -> None:
    given = read_proximities(table, kind := scene.options["input"])
    matrix = given.matrix if kind == "dissimilarity" else given.dissimilarities()
    scene.space = MatrixSpace(matrix).subset(rows)
    scene.view, scene.axes = _landmark_mds(scene.space.matrix), _MAP_AXES
    scene.centers = _means(scene.view, scene.labels, k)


def _add_traits(scene: Scene, features: list[Feature], codes: Floats, k: int) -> None:
    """Add each cluster's mean z-score on each feature, and on each common level of a category."""
    for feature, cells in zip(features, codes.T, strict=True):
        columns, is_missing = {feature.name: cells}, np.isnan(cells)
        if feature.type == "nominal":
            counts = np.bincount(cells[~is_missing].astype(int), minlength=1)
            shown = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MAX_LEVELS]
            names = {f"{feature.name} = {feature.levels[code]}": code for code in shown}
            columns = {name: np.where(is_missing, np.nan, cells == names[name]) for name in names}
        for name, column in columns.items():
            stats, means = column_stats(column[:, None]), _means(column[:, None], scene.labels, k)
            with np.errstate(all="ignore"):
                scores = (means[:, 0] - stats.mean) / stats.deviation
            scene.z_scores[name] = np.nan_to_num(scores, posinf=0, neginf=0)


def _means(values: Floats, labels: Labels, k: int) -> Floats:
    return cluster_means(values, None, labels, np.zeros((k, values.shape[1])), has_missing=True)


def _filled(values: Floats, labels: Labels, k: int) -> Floats:
    """A missing value is drawn at its cluster's mean."""
    return np.nan_to_num(np.where(np.isnan(values), _means(values, labels, k)[labels], values))


def _landmark_mds(distances: Floats, landmarks: Indices | None = None) -> Floats:
    """Two coordinates from each row's distances to the landmarks (de Silva, Tenenbaum 2004)."""
    squares = (distances / (distances.max() or 1)) ** 2
    among = squares if landmarks is None else squares[landmarks]
    means = among.mean(axis=0)
    values, vectors = np.linalg.eigh((means + means[:, None] - among - means.mean()) / 2)
    axes = np.zeros((len(among), 2))
    scales = np.where(values > 1e-12, np.abs(values) + 1e-300, np.inf) ** -0.5  # 0 for a flat axis
    axes[:, : len(among)] = (vectors * scales)[:, :-3:-1]
    return np.asarray((means - squares) @ axes / 2 * distances.max())


def _sample_matrix(scene: Scene, matrix: Floats, names: list[str] | None) -> None:
    count = len(matrix) if matrix.ndim == 2 else int((1 + (1 + 8 * len(matrix)) ** 0.5) / 2)
    rows = np.arange(0, count, count // HEAT_MAP_ROWS + 1)
    if matrix.ndim == 2:
        scene.matrix = matrix[
            :: count // HEAT_MAP_ROWS + 1, :: matrix.shape[1] // HEAT_MAP_ROWS + 1
        ]
    elif count > 1:
        low, high = np.minimum(rows[:, None], rows), np.maximum(rows[:, None], rows)
        condensed = low * count - low * (low + 1) // 2 + high - low - 1
        entries = matrix[np.where(low < high, condensed, 0)]
        scene.matrix = np.where(low < high, entries, float(scene.options["output"] == "similarity"))
    scene.population = count
    scene.names = _names_of(rows, names) if names and len(names) == count else None
