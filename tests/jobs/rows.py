"""Rows for tests of the store."""

from kentron.jobs.storage import named_models, store
from kentron.jobs.storage.schema import Dataset, Job

UNSHARED = store.SharedInputs({}, None)


def new_job(**fields):
    given = {"owner": "", "task": "kmeans", "small": True, "timeout": 1, "options": "{}"}
    return Job(id=store.new_id(), **given | {"replica": "a"} | fields)


def new_dataset(**fields):
    return Dataset(**{"id": store.new_id(), "owner": "", "description": "{}"} | fields)


def add_model(do, owner, name, **parts):
    request, content = named_models.Request(owner, name), named_models.Content(parts, "{}", None)
    return do(named_models.add_version, request, store.new_id(), content)
