"""Every task but k-means, on real tables with gaps and categories"""

import json
from functools import partial
from typing import NamedTuple

import kentron
from benchmarks.harness import Session, duration, header, row, verdict
from benchmarks.mixed_tables import held_out_tables, mixed_tables
from benchmarks.peers import CASES

_TARGET = 2
_SLOW_SECONDS = 0.3  # a longer call is timed once, which keeps the suite to a few minutes
_MIN_PEER_SECONDS = 0.1  # less work cannot repay an upload and a durable job, so has no target


class Times(NamedTuple):
    library: float
    http: float
    peer: float | None

    def __str__(self):
        if not self.peer:
            return f"{duration(self.library)}; {duration(self.http)}"
        http = f"{self.peer / self.http:.1f}×"
        http = http if self.peer > _MIN_PEER_SECONDS else f"({http})"
        return f"{duration(self.library)}, {self.peer / self.library:.1f}×; {http}"


def measure(bench, case, table):
    """Over HTTP the table is sent as Parquet, and one array of the result is downloaded."""
    time = partial(bench.time, slow=_SLOW_SECONDS)
    table = table.select_dtypes("number") if case.numbers_only else table
    columns = list(table)  # a category is used only if it is named
    peers, local, remote = case.peers, {"columns": columns}, {"columns": json.dumps(columns)}
    with Session(bench.server) as session:
        if case.model:  # it is trained on the last rows, and predicts the first
            (task, options), training = case.model, table.tail(case.rows)
            peers = [train(training) for train in peers]
            local = {"job": getattr(kentron, task)(training, **local, **options)}
            remote = {"job": session.job(task, training.to_parquet(), **remote, **options)["id"]}
        table = table.head(case.rows)
        call = partial(getattr(kentron, case.task), table, **local, **case.options)
        upload = table.to_parquet()
        fetch = partial(session.fetch, case.task, upload, case.array, **remote, **case.options)
        library, http = (time(each, warm_up=True)[0] for each in (call, fetch))
    return Times(
        library, http, min((time(partial(peer, table))[0] for peer in peers), default=None)
    )


def _judge(name, ratios):
    worst = min(ratios, key=ratios.get)
    met = sum(ratio >= _TARGET for ratio in ratios.values())
    verdict(
        f"{name}, met in {met} of {len(ratios)} cases. The worst is {worst}", ratios[worst], _TARGET
    )


def run(bench):
    tables = mixed_tables() | {
        f"{name}, held out": each for name, each in held_out_tables().items()
    }
    print(
        "A cell has the library's time and its speed against the fastest peer; then the speed over"
    )
    print(f"HTTP, in brackets if the peer takes under {duration(_MIN_PEER_SECONDS)}.\n")
    header("Task, most rows", *tables)
    results = {}
    for name, case in CASES.items():
        times = {title: measure(bench, case, table) for title, table in tables.items()}
        row(f"{name}, {case.rows:,}", *times.values())
        results |= {f"{name} on {title}": each for title, each in times.items() if each.peer}
    _judge("Library", {name: each.peer / each.library for name, each in results.items()})
    slow = {name: each for name, each in results.items() if each.peer > _MIN_PEER_SECONDS}
    _judge("Over HTTP", {name: each.peer / each.http for name, each in slow.items()})
