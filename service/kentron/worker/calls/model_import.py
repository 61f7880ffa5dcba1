"""An exported model, checked and then stored as a job's is."""

from kentron.models.exchange import import_model
from kentron.results.output import Output
from kentron.schemas.models import ModelFacts
from kentron.worker.context import CallContext


def run(context: CallContext) -> Output[ModelFacts]:
    model, facts = import_model(context.files.read("input"))
    return Output(facts, {}, model)
