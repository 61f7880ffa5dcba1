"""The results of `explain` and `compare`, for a person at a terminal."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from rich import box
from rich.table import Table

from kentron.errors import counted, printable

_MAX_COLUMNS = 8  # of the importances, so that they fit a line or two


def _explanation(result: dict[str, Any]) -> Iterator[str | Table]:
    yield _table(
        ("Cluster", "Rule", "Precision", "Coverage"),
        (
            (rule["cluster"], rule["text"], f"{rule['precision']:.0%}", f"{rule['coverage']:.0%}")
            for rule in result["rules"]
        ),
    )
    rows = counted(result["rows"], "row")
    yield f"The rules give {result['agreement']:.1%} of {rows} their cluster."
    leading = islice(result["importance"].items(), _MAX_COLUMNS)
    yield printable(f"Importance: {', '.join(f'{name} {share:.0%}' for name, share in leading)}.")
    if result["stability"]:
        yield _table(
            ("Cluster", "Jaccard", "Verdict"),
            (
                (
                    each["cluster"],
                    "" if each["jaccard"] is None else f"{each['jaccard']:.2f}",
                    each["text"],
                )
                for each in result["stability"]
            ),
        )


def _comparison(result: dict[str, Any]) -> Iterator[str | Table]:
    yield (
        f"On {counted(result['rows']['compared'], 'row')}, the adjusted Rand index is "
        f"{result['adjusted_rand']:.3f}, and the adjusted mutual information "
        f"{result['adjusted_mutual_information']:.3f}."
    )
    yield _table(
        ("Cluster", "Best match", "Rows in both", "Jaccard"),
        (
            (each["cluster"], each["other"], f"{each['rows']:,}", f"{each['jaccard']:.2f}")
            for each in result["matching"]
        ),
    )
    for each in result["split"]:
        yield f"Split: {each['cluster']} into {_joined(each['into'])}."
    for each in result["merged"]:
        yield f"Merged: {_joined(each['clusters'])} into {_joined([each['into']])}."
    for change in ("appeared", "vanished"):
        if result[change]:
            yield f"{change.capitalize()}: {_joined(result[change])}."


def _table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    table = Table(*headings, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    return table


def _joined(groups: list[object]) -> str:
    return printable(", ".join(map(str, groups)))


SUMMARIES = {"explain": _explanation, "compare": _comparison}
