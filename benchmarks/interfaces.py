"""Every task through every interface, and k-means on other kinds of input"""

import io
import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_sample_image
from sklearn.impute import SimpleImputer

from benchmarks.harness import Session, against, duration, header, row, timed
from benchmarks.peers import CASES, K, kmeans_peers
from kentron import Client
from tests.samples import with_missing
from tests.server import Server, npy

_TIMING = {"warm_up": True, "slow": 0.4}  # a call of over 0.4 s is timed once
_WORST = 15
_JSON = "application/json"


class PartitionSummary:
    def __init__(self, bench, cases=CASES):
        self.bench, self.cases, self.ratios = bench, cases, {}

    def sizes(self):
        header("`.npy` over HTTP", "Fastest peer", "100 rows", "Usual size", "Ten times that")
        for name, case in self.cases.items():
            usual, width = case.shape
            cells = []
            for count in (100, usual, 10 * usual):
                rows = self._rows(case, count)
                peer, theirs = self._fastest(case.peers, rows)
                with Session(self.bench.server) as session:
                    options = self._options(session, case, count)
                    call = partial(session.fetch, case.task, npy(rows), case.array, **options)
                    title = f"{name}, {count:,} rows" if count > 100 else None
                    cells.append(self._compared(title, self._time(call), theirs))
            row(f"{name}, {usual:,} × {width}", peer, *cells)

    def interfaces(self):
        """The peer reads the same bytes. On the command line it first imports its libraries."""
        names = "JSON", "CSV", "dataset id", "client", "command line"
        header("Usual size", *names)
        importing = self._time(_python, "-c", "import pandas, sklearn.cluster")
        file = self.bench.folder() / "rows.csv"
        for name, case in self.cases.items():
            rows = self._rows(case, case.shape[0])
            file.write_bytes(text := _as_csv(pd.DataFrame(rows).add_prefix("x")))
            _, computing = self._fastest(case.peers, rows)
            with Session(self.bench.server) as session, Client(self.bench.server.url) as client:
                options = self._options(session, case, len(rows))
                body = json.dumps({"data": np.where(np.isnan(rows), None, rows).tolist()} | options)
                stored = json.dumps({"dataset": session.dataset(npy(rows))} | options)
                fetch = partial(session.fetch, case.task, array=case.array)
                flags = [f"--{option}={value}" for option, value in options.items()]
                flags += ["--url", self.bench.server.url] if case.trained_by else []
                ours = (
                    self._time(fetch, body, kind=_JSON),
                    self._time(fetch, text, **options),
                    self._time(fetch, stored, kind=_JSON),
                    self._time(getattr(client, case.task), rows, **options),
                    timed(partial(_python, "-m", "kentron", "run", case.task, file, *flags))[0],
                )
            parsing = self._time(_read_csv, text)
            reading = self._time(_read_json, body), parsing, 0, 0, importing + parsing
            cells = [
                self._compared(f"{name}, by {interface}", seconds, computing and computing + extra)
                for interface, seconds, extra in zip(names, ours, reading, strict=True)
            ]
            row(name, *cells)

    def kinds(self):
        header("k-means over HTTP", "Fastest peer", "Kentron", "Cost against the peer's")
        for name, content, k, encode in _kinds_of_input(self.bench):
            peers = {
                peer: lambda content, fit=fit, encode=encode: fit(encode(content))
                for peer, fit in kmeans_peers(k).items()
            }
            peer, theirs, model = self.bench.fastest(_bound(peers, content), **_TIMING)
            is_plain = encode is np.asarray
            if isinstance(content, bytes):  # categories count only when they are named
                upload, options = content, {"columns": json.dumps(list(_read_csv(content)))}
            else:
                upload, options = npy(content), {}
            with Session(self.bench.server) as session:
                call = partial(session.fetch, "kmeans", upload, "labels", k=k, **options)
                seconds, job = self.bench.time(call, **_TIMING)
            cost = f"{job['result']['cost'] / model.inertia_ - 1:+.2%}" if is_plain else ""
            row(name, f"{peer}, {duration(theirs)}", self._compared(name, seconds, theirs), cost)

    def first_requests(self):
        """With compiled kernels on disk, as after any start but the very first."""
        self.bench.server  # noqa: B018 (it compiles them)
        header("After a start", "First", "Second")
        server = Server(self.bench.folder())
        row("ready", duration(timed(server.start)[0]), "")
        self.bench.push(server)
        with Session(server) as session:
            for name, case in self.cases.items():
                options, content = self._options(session, case, 100), npy(self._rows(case, 100))
                call = partial(session.fetch, case.task, content, case.array, **options)
                row(f"{name}, 100 rows", *(duration(timed(call)[0]) for _ in range(2)))
            for name in ("plots/clusters.png", "table.csv"):
                jobs = [session.job("kmeans", content, k=K) for _ in range(2)]
                times = (timed(partial(session.download, job, name))[0] for job in jobs)
                row(name, *map(duration, times))

    def downloads(self):
        """Each is made anew, for a job of its own."""
        header("Download", "100 rows", "50,000 × 16", "500,000 × 16")
        plots = ("clusters.png", "clusters.svg", "profile.svg", "silhouette.svg", "proximity.png")
        files = ("report", "table.csv", "table.parquet", "arrays/labels.json", "arrays/labels.csv")
        with Session(self.bench.server) as session:
            uploads = [
                npy(self.bench.overlapping(count, 16, K)) for count in (100, 50_000, 500_000)
            ]
            jobs = [[session.job("kmeans", upload, k=K) for _ in range(2)] for upload in uploads]
            for name in (*(f"plots/{plot}" for plot in plots), *files):
                times = [
                    min(timed(partial(session.download, job, name))[0] for job in twins)
                    for twins in jobs
                ]
                row(name, *map(duration, times))

    def ranking(self):
        header("The worst ratios, from the usual size up", "Against the fastest peer")
        for title in sorted(self.ratios, key=self.ratios.get)[:_WORST]:
            row(title, f"{self.ratios[title]:.2f}×")
        slow = sum(ratio < 2 for ratio in self.ratios.values())
        print(f"\n{slow} of {len(self.ratios)} are under 2×.")

    def _rows(self, case, count):
        rows = self.bench.overlapping(count, case.shape[1], K)
        return with_missing(self.bench.random(), rows, case.gaps) if case.gaps else rows

    def _options(self, session, case, count):
        if not case.trained_by:
            return case.options
        source = CASES[case.trained_by]
        rows = self._rows(source, count) + 0.01
        return {"job": session.job(source.task, npy(rows), **source.options)["id"]}

    def _time(self, call, *arguments, **options):
        return self.bench.time(partial(call, *arguments, **options), **_TIMING)[0]

    def _fastest(self, peers, rows):
        if not peers:
            return "none", None
        return self.bench.fastest(_bound(peers, rows), **_TIMING)[:2]

    def _compared(self, title, ours, theirs):
        if theirs and title:
            self.ratios[title] = theirs / ours
        return against(ours, theirs) if theirs else duration(ours)


def _kinds_of_input(bench):
    """A name, the data, k, and what a peer must first do to it."""
    random, plain = bench.random(), np.asarray
    rows = bench.overlapping(200_000, 8, 16)
    pixels = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)
    yield "pixels, 273,280 × 3, k=16", pixels, 16, plain
    embeddings = bench.overlapping(20_000, 1536, 50, np.float32)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    yield "embeddings, 20,000 × 1,536, k=50", embeddings, 50, plain
    yield "heavy tails, 200,000 × 8, k=16", rows * random.pareto(1.5, (len(rows), 1)), 16, plain
    yield "500 distinct of 200,000 × 8, k=16", rows[random.integers(500, size=len(rows))], 16, plain
    gappy = with_missing(random, rows, 0.1)
    yield "10% gaps, 200,000 × 8, k=16", gappy, 16, SimpleImputer().fit_transform
    table = pd.DataFrame(rows[:, :4].round(4)).add_prefix("x")
    for column in range(4, 8):
        table[f"kind {column}"] = np.array(list("abcdef"))[rows[:, column].astype(int) % 6]
    yield "categories, CSV of 200,000 × 8, k=16", _as_csv(table), 16, _one_hot
    yield "200,000 × 8, k=2", rows, 2, plain
    yield "50,000 × 8, k=2,000", rows[:50_000], 2000, plain


def _bound(peers, rows):
    return {name: partial(peer, rows) for name, peer in peers.items()}


def _as_csv(frame):
    return frame.to_csv(index=False, float_format="%.6g").encode()


def _read_csv(text):
    return pd.read_csv(io.BytesIO(text))


def _read_json(body):
    return np.array(json.loads(body)["data"], float)


def _one_hot(text):
    return pd.get_dummies(_read_csv(text)).to_numpy(float)


def _python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def run(bench):
    survey = PartitionSummary(bench)
    for part in ("sizes", "interfaces", "kinds", "first_requests", "downloads", "ranking"):
        getattr(survey, part)()
        print()
