from kentron.algorithms.runtime.execution import stage
from kentron.preprocessing.preparation import Requirements, prepare
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.schemas.preprocess import PreprocessOptions, PreprocessResult, Scaling
from kentron.tasks.clustering import account_of_kept_rows
from kentron.tasks.work import Work


def run(work: Work) -> PreprocessResult:
    options, table = work.options(PreprocessOptions), work.table()
    with stage("preparing", 0.05, 1):
        fitted = prepare(table, options, Requirements(keeps_empty_rows=True))
    work.resolved |= fitted.resolved
    preprocessor = fitted.preprocessor
    columns = list(
        zip(
            preprocessor.features,
            fitted.stats.missing,
            preprocessor.shifts,
            preprocessor.divisors,
            strict=True,
        )
    )
    return PreprocessResult(
        **account_of_kept_rows(fitted),
        data=fitted.values,
        features=_coordinate_names(preprocessor),
        filled={
            feature.name: gaps for feature, gaps, _, _ in columns if gaps and preprocessor.imputer
        },
        scaled={
            feature.name: Scaling(shift=shift, divisor=divisor)
            for feature, _, shift, divisor in columns
            if (shift, divisor) != (0, 1)
        },
        explained_variance=preprocessor.components.shares if preprocessor.components else None,
    )


def _coordinate_names(preprocessor: Preprocessor) -> list[str]:
    if preprocessor.components:
        return [f"pc{number + 1}" for number in range(len(preprocessor.components.axes))]
    names: list[str] = []
    for feature in preprocessor.features:
        names += (
            [f"{feature.name}={level}" for level in feature.levels]
            if feature.type == "nominal"
            else [feature.name]
        )
    return names
