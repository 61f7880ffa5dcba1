"""A finished job, for a person at a terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from kentron.cli.explanations import SUMMARIES
from kentron.errors import listed, number_text, printable

_FIGURES = ("cost", "explained", "log_likelihood", "bic", "log_evidence")
_MAX_MEANS = 20  # columns of the data; more would push the clusters off the screen
_NAME_WIDTH, _NUMBER_WIDTH = 20, 10  # characters, with the padding


def print_summary(job: dict[str, Any]) -> None:
    result, console = job["result"], Console(markup=False, highlight=False, emoji=False)

    def say(text: str, style: str | None = None) -> None:
        console.print(printable(text), style=style)

    heading = [job["task"], f"k = {result['k']}"] if "k" in result else [job["task"]]
    heading += [f"noise {result['noise']:,}"] if "noise" in result else []
    heading += [f"structure {result['structure']}"] if result.get("structure") else []
    heading += [
        f"{name.replace('_', ' ')} {result[name]:.6g}" for name in _FIGURES if name in result
    ]
    say(", ".join(heading), "bold")
    if result["columns"]:
        say(f"Used {listed(result['columns'], 12)}.")
    if result["ignored"]:
        say(f"Ignored {listed(result['ignored'], 12)}.")
    if "profile" in result:
        table = Table("Cluster", "Rows", "Share", "What sets it apart", box=box.SIMPLE_HEAD)
        for cluster in result["profile"]:
            size, share = f"{cluster['size']:,}", f"{cluster['share']:.0%}"
            table.add_row(str(cluster["cluster"]), size, share, printable(cluster["description"]))
        console.print(table)
        if means := _means_table(result["profile"], console.width):
            console.print(means)
    if summary := SUMMARIES.get(job["task"]):
        console.print(*summary(result), sep="\n")
    if result.get("alternatives"):
        say(f"Also worth a look: k = {', '.join(map(str, result['alternatives']))}.")
    for notice in result["notices"]:
        say(f"Note: {notice['message']}", "yellow")
    hint = "--output saves the rows, --report a page, and --json prints everything."
    hint = "--json prints everything." if summary else hint
    say(f"Job {job['id']}. {hint}" if job["links"] else hint, "dim")  # only a stored job has links


def _means_table(profile: list[dict[str, Any]], width: int) -> Table | None:
    """Each cluster's means side by side, if there are any and they fit the terminal."""
    names = list(profile[0].get("means", ())) if profile else []
    if not names or _NAME_WIDTH + _NUMBER_WIDTH * len(profile) > width:
        return None
    caption = f"and {len(names) - _MAX_MEANS:,} more" if len(names) > _MAX_MEANS else None
    table = Table("Mean of", box=box.SIMPLE_HEAD, caption=caption)
    for cluster in profile:
        table.add_column(str(cluster["cluster"]), justify="right", no_wrap=True)
    for name in names[:_MAX_MEANS]:
        table.add_row(printable(name), *(number_text(each["means"][name]) for each in profile))
    return table
