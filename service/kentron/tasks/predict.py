import numpy as np

from kentron.algorithms.execution import stage
from kentron.errors import listed, quoted
from kentron.schemas.predict import PredictOptions, PredictResult
from kentron.schemas.registry import TASKS
from kentron.tables.preparation import prepare_like
from kentron.tasks.clustering import account, for_every_row
from kentron.tasks.examples import run_example
from kentron.tasks.models import load_model
from kentron.tasks.work import Work

_MOST_UNSEEN = 100


def run(work: Work) -> PredictResult:
    if not work.options(PredictOptions).source_job():
        example = run_example("kmeans", TASKS["kmeans"].example)
        work.parts |= {f"source/{name}": part for name, part in example.items()}
    model, table = load_model(work), work.table()
    with stage("assigning", 0.05, 1):
        prepared, unseen = prepare_like(table, model.mapping)
        labels, distances = np.empty(0, np.int32), np.empty(0)
        if len(prepared.values):
            labels, distances = model.rule.assign(prepared.values)
    for name, levels in unseen.items():
        table.notices.add(
            "unseen_categories",
            f"Training never saw {listed(levels)} in {quoted(name)}: counted as gaps.",
        )
    return PredictResult(
        **account(prepared),
        labels=for_every_row(prepared, labels, -1),
        distances=for_every_row(prepared, distances, np.nan),
        unusual=for_every_row(prepared, distances > model.usual_distance, False),
        unseen_categories={name: levels[:_MOST_UNSEEN] for name, levels in unseen.items()},
    )
