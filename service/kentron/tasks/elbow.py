from kentron.algorithms.execution import stage
from kentron.algorithms.kmeans.elbow import LARGEST_UNPROMPTED_K, sweep
from kentron.schemas.elbow import Curve, ElbowOptions, ElbowResult
from kentron.tasks.centroids import kmeans_fields, prepare_rows
from kentron.tasks.work import Work


def run(work: Work) -> ElbowResult:
    options = work.options(ElbowOptions)
    fitted, kmeans = prepare_rows(work, options, options.k_max or LARGEST_UNPROMPTED_K)
    with stage("sweeping", 0.1, 0.95):
        found = sweep(kmeans, options.k_min, options.k_max, options.effort, options.seed)
    fits = found.fits
    work.resolved["k_max"] = fits[-1].k
    curve = Curve(
        k=[fit.k for fit in fits],
        cost=[fit.cost for fit in fits],
        pair_cost=[fit.pair_cost for fit in fits],
    )
    fields = kmeans_fields(work, options, fitted, found.elbow)
    return ElbowResult(
        **fields, curve=curve, picks={"elbow": found.elbow.k}, recommended_by="elbow"
    )
