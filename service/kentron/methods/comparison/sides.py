"""The two labellings that are compared, and the ids of their rows."""

from typing import NamedTuple

from kentron.algorithms.arrays import Labels
from kentron.errors import JobStateError, OptionError
from kentron.methods.earlier_job import EarlierJob, example_output
from kentron.schemas.compare import CompareOptions
from kentron.tables.inference.identifiers import find_identifiers, gather_evidence
from kentron.tables.source import TableSource
from kentron.tables.table import Column, Table

type Ids = list[str | None]


class Side(NamedTuple):
    labels: Labels
    ids: Ids | None = None
    classes: list[str] | None = None  # if the labels index these; -1 is then a missing class


def read_sides(
    source: TableSource | None, options: CompareOptions, jobs: list[EarlierJob]
) -> tuple[Side, Side, list[str]]:
    """Also return the name of the column of classes, if there is one."""
    if options.job == "example":
        jobs = [EarlierJob(example_output().result.labels, {}), *jobs]
    if options.classes is None:
        if source:
            raise OptionError("Two jobs are compared without data. Leave it out, or use `classes`.")
        first, second = (Side(job.labels, _ids_of_job(job, options, jobs)) for job in jobs)
        return first, second, []

    (job,) = jobs
    if not (table := source.sample().table if source else _input_of(job)):
        raise OptionError("There is no table to take `classes` from. Pass the data.")
    column = table.find(options.classes, "classes")
    codes, levels = column.categories
    if not source:  # the rows are the job's own
        return Side(job.labels), Side(codes, None, levels), [column.name]
    ids = _ids_in(table, options, jobs, column) if options.match != "position" else None
    first = Side(job.labels, _ids_of_job(job, options, jobs))
    return first, Side(codes, ids, levels), [column.name]


def _ids_of_job(job: EarlierJob, options: CompareOptions, jobs: list[EarlierJob]) -> Ids | None:
    """A job that named no rows may still have ids in its input, as that of `predict` often does."""
    if options.match == "position":
        return None
    if names := job.row_names():
        return names
    is_named = options.id_column is not None or any(each.options.get("id_column") for each in jobs)
    # A job that looked for an id column has an entry for it, even if it found none.
    if (is_named or "id_column" not in job.options) and (table := _input_of(job)):
        return _ids_in(table, options, jobs)
    if options.id_column is not None and options.other:
        raise OptionError("A result keeps no table to take `id_column` from. Give it to the fit.")
    return None


def _input_of(job: EarlierJob) -> Table | None:
    if not job.with_source or job.options.get("input") not in (None, "pattern"):
        return None
    table = job.with_source(lambda source: source.sample().table, False)
    if table.height != len(job.labels):
        raise JobStateError("This release finds other rows in the job's file. Run the job again.")
    return table


def _ids_in(
    table: Table, options: CompareOptions, jobs: list[EarlierJob], classes: Column | None = None
) -> Ids | None:
    if options.id_column is not None:
        return table.find(options.id_column, "id_column").texts().to_list()
    names = (name for job in jobs if (name := job.options.get("id_column")))
    column = next(filter(None, map(table.named, names)), None)
    if not column and find_identifiers(table, gather_evidence(table)).first_names_rows:
        column = table.columns[0]
    return column.texts().to_list() if column and column is not classes else None
