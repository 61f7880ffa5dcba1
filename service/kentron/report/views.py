"""Lays a sample of rows out in two dimensions, and measures how its clusters differ."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.matrix.columns import column_stats
from kentron.algorithms.matrix.labels import cluster_means
from kentron.algorithms.matrix.linear import principal_components, project
from kentron.preprocessing.features import Feature
from kentron.preprocessing.places import Place
from kentron.preprocessing.rows import PreparedRows
from kentron.report.scene import HEAT_MAP_ROWS, Contrast, Scene, View

_MAX_LEVELS = 12  # of one column, so that others have room in the profile plot


def show_rows(scene: Scene, rows: PreparedRows) -> None:
    """`rows` are the sample whose labels the scene has."""
    preprocessor = rows.args.preprocessor
    scene.features = features = preprocessor.features
    if not len(scene.labels):
        return
    values, codes = rows.values.astype(np.float64), rows.codes.astype(np.float64)
    scene.space = RowSpace(values, preprocessor.metric().fitted_to(values, with_missing_costs=True))
    scene.contrasts = _contrasts(scene, codes)
    middles = _middles(scene, codes)
    if scene.centers is None:
        scene.centers = [list(center) for center in preprocessor.decode(middles)]

    is_as_given = len(features) <= 2 and not any(feature.is_category for feature in features)
    if is_as_given or preprocessor.places:
        points = preprocessor.untransform(_filled(scene, codes))
        if is_as_given:
            centers = np.array(scene.centers, np.float64).reshape(scene.k, len(features))
        else:
            centers = preprocessor.untransform(middles)
        dates = tuple(at for at, feature in enumerate(features) if feature.type == "date")
        scene.view = View("columns", points, centers, [each.name for each in features], dates)
        if preprocessor.places:
            scene.view = _as_map(scene.view, preprocessor.places[0])
        if is_as_given:
            return
        scene.map = scene.view
    if preprocessor.metric_type.order == 2 and min(values.shape) > 1:
        scene.view = _principal_view(scene, _filled(scene, values))
    else:
        landmarks = np.arange(0, len(values), len(values) // HEAT_MAP_ROWS + 1)
        scene.view = _distance_view(scene, scene.space.between(None, landmarks).matrix(), landmarks)


def show_proximities(scene: Scene, space: MatrixSpace) -> None:
    scene.space, scene.view = space, _distance_view(scene, space.matrix, np.arange(space.count))


def _as_map(view: View, place: Place) -> View:
    """Put longitude across, and the plot's edge in the widest stretch of it that has no rows."""
    order = [place.longitude, place.latitude]
    points, centers = view.points[:, order], view.centers[:, order]
    longitudes = np.sort(points[:, 0])
    gaps = np.diff(longitudes, prepend=longitudes[-1] - 360)
    edge = longitudes[gaps.argmax()] - gaps.max() / 2
    for each in (points, centers):
        each[each[:, 0] < edge, 0] += 360
    return View("map", points, centers, [view.titles[at] for at in order])


def _principal_view(scene: Scene, values: Floats) -> View:
    values /= np.abs(values).max() or 1
    mean, axes, shares = principal_components(values, values.mean(axis=0), None, 2)
    points = project(values, mean, axes)
    titles = [
        f"principal component {at + 1} ({share:.0%} of the variation)"
        for at, share in enumerate(shares)
    ]
    return View("components", points, _means(scene, points), titles, (), float(sum(shares)))


def _distance_view(scene: Scene, distances: Floats, landmarks: Indices) -> View:
    """Two coordinates from each row's distances to the landmarks (de Silva, Tenenbaum 2004)."""
    squares = (distances / (distances.max() or 1)) ** 2
    among = squares[landmarks]
    means = among.mean(axis=0)
    values, vectors = np.linalg.eigh((means + means[:, None] - among - means.mean()) / 2)
    axes = np.zeros((len(among), 2))
    scales = np.where(values > 1e-12, np.abs(values) + 1e-300, np.inf) ** -0.5  # 0 for a flat axis
    axes[:, : len(among)] = (vectors * scales)[:, :-3:-1]
    points = np.asarray((means - squares) @ axes / 2 * distances.max())
    return View("distances", points, _means(scene, points), ["", ""])


def _contrasts(scene: Scene, codes: Floats) -> list[Contrast]:
    """One for each feature, or for each common level of a category."""
    subjects: list[tuple[str, str | None]] = []
    columns = []
    for feature, cells in zip(scene.features, codes.T, strict=True):
        if feature.type != "nominal":
            subjects.append(
                (feature.name, feature.levels[-1] if feature.type == "binary" else None)
            )
            columns.append(cells)
            continue
        for code in _common_codes(feature, cells):
            subjects.append((feature.name, feature.levels[code]))
            columns.append(np.where(np.isnan(cells), np.nan, cells == code))
    stats = column_stats(table := np.column_stack(columns))
    with np.errstate(all="ignore"):
        scores = (_means(scene, table) - stats.mean) / stats.deviation
    scores = np.nan_to_num(scores, posinf=0, neginf=0)
    return [Contrast(*subject, own) for subject, own in zip(subjects, scores.T, strict=True)]


def _common_codes(feature: Feature, cells: Floats) -> Indices:
    counts = np.bincount(cells[~np.isnan(cells)].astype(int), minlength=1)
    return np.argsort(-counts, kind="stable")[: 1 if len(feature.levels) == 2 else _MAX_LEVELS]


def _middles(scene: Scene, codes: Floats) -> Floats:
    """Each cluster's mean code, or for a category its commonest."""
    middles = _means(scene, codes)
    for at, feature in enumerate(scene.features):
        if feature.type == "nominal":
            is_known = (scene.labels >= 0) & ~np.isnan(codes[:, at])
            pairs = scene.labels[is_known] * np.int64(width := len(feature.levels))
            pairs, counts = np.unique(pairs + codes[is_known, at].astype(int), return_counts=True)
            pairs = pairs[np.argsort(-counts, kind="stable")]
            clusters, firsts = np.unique(pairs // width, return_index=True)
            middles[clusters, at] = pairs[firsts] % width
    return middles


def _means(scene: Scene, values: Floats, with_noise: bool = False) -> Floats:
    """With noise, which then comes last, the means can be looked up by label."""
    labels: Labels = scene.labels % np.int32(scene.k + 1)
    origins = np.zeros((scene.k + 1, values.shape[1]))
    return cluster_means(values, None, labels, origins, has_missing=True)[: scene.k + with_noise]


def _filled(scene: Scene, values: Floats) -> Floats:
    """A missing value is drawn at its cluster's mean."""
    means = _means(scene, values, with_noise=True)
    return np.nan_to_num(np.where(np.isnan(values), means[scene.labels], values))
