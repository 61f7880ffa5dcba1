from itertools import chain

from kentron.preprocessing.preparation import Requirements, prepare
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.results.output import Output
from kentron.results.summary import unclustered_fields
from kentron.schemas.preprocess import PreprocessOptions, PreprocessResult, Scaling
from kentron.tables.source import TableSource


def preprocess(source: TableSource, options: PreprocessOptions) -> Output[PreprocessResult]:
    prepared = prepare(source, options, Requirements(keeps_empty_rows=True), progress=1)
    preprocessor, names = prepared.preprocessor, prepared.resolved["columns"]
    missing = zip(names, prepared.stats.missing, strict=True)
    scalings = zip(names, preprocessor.shifts, preprocessor.divisors, strict=True)
    result = PreprocessResult(
        **unclustered_fields(prepared),
        data=prepared.rows.values,
        features=_coordinate_names(preprocessor),
        filled={name: count for name, count in missing if count and preprocessor.imputer},
        scaled={
            name: Scaling(shift=shift, divisor=divisor)
            for name, shift, divisor in scalings
            if (shift, divisor) != (0, 1)
        },
        explained_variance=preprocessor.components.shares if preprocessor.components else None,
    )
    return Output(result, prepared.resolved)


def _coordinate_names(preprocessor: Preprocessor) -> list[str]:
    if preprocessor.components:
        return [f"pc{number + 1}" for number in range(len(preprocessor.components.axes))]
    names = [
        [f"{each.name}={level}" for level in each.levels] if each.type == "nominal" else [each.name]
        for each in preprocessor.features
    ]
    for place in preprocessor.places:
        pair = ",".join(preprocessor.features[at].name for at in place.columns)
        names[place.latitude] = [f"{pair}:north"]
        names[place.longitude] = [f"{pair}:east", *([f"{pair}:up"] if place.on_sphere else [])]
    return list(chain.from_iterable(names))
