"""Generated data whose number of groups is known."""

import numpy as np
from scipy.spatial.distance import pdist


def _centers(random, k, width, gap):
    """Packed at random, the nearest two `gap` apart."""
    side, centers = gap * k ** (1 / width), []
    while len(centers) < k:
        candidate = random.uniform(0, side, width)
        if all(np.linalg.norm(candidate - center) >= gap for center in centers):
            centers.append(candidate)
        side *= 1.002
    centers = np.array(centers)
    apart = np.linalg.norm(centers[:, None] - centers, axis=2)
    return centers * gap / apart[apart > 0].min()


def groups(
    random,
    widths=(2, 3, 5),
    ks=(2, 13),
    sizes=(60, 300),
    gap=7.0,
    imbalance=1,
    stretch=1,
    spreads=1,
    noise=0,
    draw=None,
):
    width, k = random.choice(widths), random.integers(*ks)
    size, parts = random.integers(*sizes), []
    for center in _centers(random, k, width, gap):
        shape = (int(size * imbalance ** random.random()), width)
        cloud = draw(random, shape) if draw else random.normal(size=shape)
        cloud[:, 0] *= stretch ** random.random()
        parts.append(
            center
            + cloud
            @ np.linalg.qr(random.normal(size=(width, width)))[0]
            / spreads ** random.random()
        )
    rows = np.vstack(parts)
    background = random.uniform(rows.min(axis=0), rows.max(axis=0), (int(noise * len(rows)), width))
    return random.permutation(np.vstack([rows, background])), k


def scattered(random):
    """Centers drawn at random, so that some groups stand apart and others nearly merge."""
    width, k = random.choice([4, 8, 16, 32]), random.integers(4, 16)
    while True:
        centers = random.normal(size=(k, width)) * random.uniform(3.5, 5) / width**0.5
        if pdist(centers).min() > 2.5:
            rows = centers.repeat(random.integers(150, 500), axis=0)
            return rows + random.normal(size=rows.shape), k


def cloud(random, draw, widths=(1, 2, 3, 5, 10, 50), stretch=1):
    width = random.choice(widths)
    return draw(random, (int(10 ** random.uniform(1.7, 3.7)), width)) * stretch ** random.random(
        width
    ), 1


def _normal(random, shape):
    return random.normal(size=shape)


def _even(random, shape):
    return random.uniform(-1.7, 1.7, shape)


FAMILIES = {
    "separated": groups,
    "overlapping": lambda random: groups(random, gap=4.0, sizes=(150, 500)),
    "barely apart": lambda random: groups(random, widths=(2, 3, 8), gap=3.3, sizes=(200, 500)),
    "scattered": scattered,
    "few rows": lambda random: groups(random, sizes=(10, 30), ks=(2, 8), gap=8.0),
    "one column": lambda random: groups(random, widths=(1,), ks=(2, 8)),
    "10 to 200 columns": lambda random: groups(random, widths=(10, 30, 200), gap=8.0),
    "20 to 60 groups": lambda random: groups(random, widths=(2, 8), ks=(20, 61), sizes=(50, 120)),
    "unequal sizes": lambda random: groups(random, imbalance=15, sizes=(30, 60), gap=9.0),
    "unequal spreads": lambda random: groups(random, spreads=4),
    "elongated": lambda random: groups(random, stretch=3, gap=11.0),
    "boxes": lambda random: groups(random, draw=_even),
    "heavy tails": lambda random: groups(
        random, draw=lambda random, shape: random.standard_t(4, shape), gap=9.0
    ),
    "5% background": lambda random: groups(random, noise=0.05, gap=9.0),
    "Gaussian noise": lambda random: cloud(random, _normal, stretch=4),
    "uniform noise": lambda random: cloud(random, _even, stretch=4),
    "skewed noise": lambda random: cloud(
        random, lambda random, shape: random.exponential(size=shape)
    ),
}


def _answers(random, shape):
    """Each column has its own number of values, and its own shares of them."""
    counts = random.integers(2, 8, shape[1])
    return np.transpose([random.choice(n, shape[0], p=random.dirichlet([3] * n)) for n in counts])


def _categories(random, shape):
    columns = np.array(list("abcdefg"))[_answers(random, shape)].T
    return {f"question {at}": column.tolist() for at, column in enumerate(columns)}


# Tables without groups, as functions of a generator and a shape.
NOISE = {
    "uniform": lambda random, shape: random.random(shape) * 4 ** random.random(shape[1]),
    "Gaussian": _normal,
    "correlated Gaussian": lambda random, shape: (
        random.normal(size=shape) @ random.normal(size=(shape[1], shape[1]))
    ),
    "exponential": lambda random, shape: random.exponential(size=shape),
    "log-normal": lambda random, shape: random.lognormal(size=shape),
    "counts": lambda random, shape: random.poisson(10 ** random.uniform(-1, 1, shape[1]), shape),
    "ratings": _answers,
    "categories": _categories,
}
