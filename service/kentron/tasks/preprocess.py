from kentron.algorithms.execution import stage
from kentron.schemas.preprocess import PreprocessOptions, PreprocessResult, Scaling
from kentron.tables.mapping import Mapping
from kentron.tables.preparation import Purpose, prepare
from kentron.tasks.clustering import account_of_kept_rows
from kentron.tasks.work import Work


def run(work: Work) -> PreprocessResult:
    options, table = work.options(PreprocessOptions), work.table()
    with stage("preparing", 0.05, 1):
        fitted = prepare(table, options, Purpose(keeps_empty_rows=True))
    work.resolved |= fitted.resolved
    mapping = fitted.mapping
    columns = list(
        zip(mapping.features, fitted.stats.gaps, mapping.shifts, mapping.divisors, strict=True)
    )
    return PreprocessResult(
        **account_of_kept_rows(fitted),
        data=fitted.values,
        features=_coordinate_names(mapping),
        filled={feature.name: gaps for feature, gaps, _, _ in columns if gaps and mapping.filler},
        scaled={
            feature.name: Scaling(shift=shift, divisor=divisor)
            for feature, _, shift, divisor in columns
            if (shift, divisor) != (0, 1)
        },
        explained_variance=mapping.components.shares if mapping.components else None,
    )


def _coordinate_names(mapping: Mapping) -> list[str]:
    if mapping.components:
        return [f"pc{number + 1}" for number in range(len(mapping.components.axes))]
    names: list[str] = []
    for feature in mapping.features:
        names += (
            [f"{feature.name}={level}" for level in feature.levels]
            if feature.type == "nominal"
            else [feature.name]
        )
    return names
