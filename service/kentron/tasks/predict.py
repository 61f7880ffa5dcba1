from typing import TYPE_CHECKING, Any

from kentron.algorithms.runtime.execution import stage
from kentron.errors import listed, quoted
from kentron.preprocessing.prepared import prepare_like
from kentron.schemas.predict import PredictOptions, PredictResult
from kentron.schemas.registry import TASKS
from kentron.tasks.clustering import account_of_columns, for_every_row
from kentron.tasks.examples import run_example
from kentron.tasks.models import Model, load_model
from kentron.tasks.partitioned import in_partitions
from kentron.tasks.work import Work

if TYPE_CHECKING:
    from kentron.tasks.partitioned.table import PartitionedTable

_MOST_UNSEEN = 100


def run(work: Work) -> PredictResult:
    if not (source := work.options(PredictOptions).source_job()):
        example = run_example("kmeans", TASKS["kmeans"].example)
        work.parts |= {f"source/{name}": part for name, part in example.items()}
    model = load_model(work)

    def partitioned(table: "PartitionedTable") -> tuple[dict[str, Any], dict[str, list[str]]]:
        from kentron.tasks.partitioned.prediction import predict

        return predict(model, table)

    typed = [feature.name for feature in model.preprocessor.features if feature.is_category]
    found = in_partitions(work, partitioned, typed) if source else None
    fields, unseen = found or _predict_whole(work, model)
    for name, levels in unseen.items():
        fields["notices"].add(
            "unseen_categories",
            f"Training never saw {listed(levels)} in {quoted(name)}: counted as gaps.",
        )
    shown = {name: levels[:_MOST_UNSEEN] for name, levels in unseen.items()}
    return PredictResult(**fields, unseen_categories=shown)


def _predict_whole(work: Work, model: Model) -> tuple[dict[str, Any], dict[str, list[str]]]:
    table = work.table()
    with stage("assigning", 0.05, 1):
        rows, unseen = prepare_like(table, model.preprocessor)
        predictions = model.predictions(rows.values)
    arrays = {name: for_every_row(rows, *predicted) for name, predicted in predictions.items()}
    return account_of_columns(rows) | arrays, unseen
