"""A random table, in every format and dialect, is clustered, predicted and exported alike."""

import csv
import gzip
import io
import json
from functools import partial

import numpy as np
import polars as pl
import pytest

import kentron
from kentron.cli.local import LocalJob
from tests.tables.test_reading import bytes_from, workbook

CODES = (
    ["007", "7", "070"],
    ["1.1", "1.10", "1.100"],
    ["EU", "NA", "US"],
    ["1", "2", "10"],
    ["None", "Mild", "1E5"],
    ["red, dark", 'the "blue"', "grün"],
)
NOTES = ["038.9", "1E5", "5%", "a;b", "x, y", "it's", "élevé", "-3", "two\nlines", "a|b", "NA"]
OPTIONS = {"k": 3, "types": {"code": "nominal"}, "exclude": ["note"]}


def random_table(seed):
    """Three groups. The amounts' thousands and the sizes' three decimals suit either mark."""
    random = np.random.default_rng(seed)
    groups = random.permutation(np.arange(height := random.integers(9, 15)) % 3)
    noise = partial(random.uniform, 0, 1, height)
    columns = {
        "amount": (1000 + 3000 * groups + 400 * noise()).astype(int).tolist(),
        "change": (5 * groups - 6 + noise()).round(2).tolist(),
        "size": (1 + 2 * groups + noise()).round(3).tolist(),
        "code": [CODES[seed % len(CODES)][group] for group in random.permutation(groups)],
        "member": (noise() < 0.5).tolist(),
        "note": random.choice(NOTES, height).tolist(),
    }
    for name in ("amount", "size", "code", "member"):
        columns[name][random.integers(height)] = None
    return pl.DataFrame({name: columns[name] for name in random.permutation(list(columns))})


def text_rows(frame, decimal, gap, grouped):
    def text(cell):
        if cell is None:
            return gap
        if isinstance(cell, str | bool):
            return str(cell)
        number = f"{cell:,}" if grouped else str(cell)
        return number.translate(str.maketrans(".,", ",.")) if decimal == "," else number

    return [frame.columns, *([text(cell) for cell in row] for row in frame.rows())]


class Delimited:
    def __init__(self, delimiter, decimal=".", gap="", grouped=False, encoding="utf-8", **style):
        self.delimiter, self.encoding, self.style = delimiter, encoding, style
        self.rows = partial(text_rows, decimal=decimal, gap=gap, grouped=grouped)

    def __call__(self, frame):
        writer = csv.writer(file := io.StringIO(), delimiter=self.delimiter, **self.style)
        writer.writerows(self.rows(frame))
        return file.getvalue().encode(self.encoding)


def arff(frame):
    def value(cell):
        quote = "'{}'".format
        return quote(cell.replace("'", r"\'")) if isinstance(cell, str) else str(cell)

    frame = frame.with_columns(pl.col("note").str.replace("\n", " "))
    kinds = {
        name: "numeric" if kind.is_numeric() else "string" for name, kind in frame.schema.items()
    }
    head = ["@relation r", *(f"@attribute {name} {kind}" for name, kind in kinds.items()), "@data"]
    rows = (",".join("?" if cell is None else value(cell) for cell in row) for row in frame.rows())
    return "\n".join([*head, *rows]).encode()


def as_json(document):
    return json.dumps(document).encode()


DIALECTS = {
    "csv": Delimited(",", lineterminator="\n"),
    "all quoted": Delimited(",", gap="N/A", grouped=True, quoting=csv.QUOTE_ALL),
    "european": Delimited(";", ",", grouped=True, encoding="cp1252"),
    "european with commas": Delimited(",", ",", encoding="utf-8-sig"),
    "tabs": Delimited("\t", gap="null", grouped=True, encoding="utf-16"),
    "bars": Delimited("|", ",", gap="NaN", lineterminator="\n"),
    "spaces": Delimited(" ", gap="?", lineterminator="\n"),
}
TYPED = {
    "parquet": lambda frame: bytes_from(frame.write_parquet),
    "arrow": lambda frame: bytes_from(frame.write_ipc),
    "arrow stream": lambda frame: bytes_from(frame.write_ipc_stream),
    "records": lambda frame: as_json(frame.to_dicts()),
    "columns": lambda frame: as_json(frame.to_dict(as_series=False)),
    "split": lambda frame: as_json({"columns": frame.columns, "data": frame.rows()}),
    "json lines": lambda frame: frame.write_ndjson().encode(),
    "gzip": lambda frame: gzip.compress(as_json(frame.to_dicts())),
    "xlsx": lambda frame: workbook({"Data": [frame.columns, *frame.rows()]}),
}
WRITERS = DIALECTS | TYPED | {"arff": arff}
SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 36))]
pytestmark = pytest.mark.parametrize("seed", SEEDS)


def test_every_format_gives_the_same_labels_and_predicts_them_row_by_row(seed):
    frame = random_table(seed)
    expected = kentron.kmeans(frame, **OPTIONS)
    distances = kentron.predict(frame, job=expected).distances
    for name, write in WRITERS.items():
        model = kentron.kmeans(write(frame), **OPTIONS)
        assert model.labels.tolist() == expected.labels.tolist(), name
        assert model.cost == pytest.approx(expected.cost), name
        for row in range(frame.height):
            alone = kentron.predict(write(frame[row]), job=model)
            assert alone.labels.tolist() == [expected.labels[row]], (name, row)
            assert alone.distances == pytest.approx([distances[row]]), (name, row)


def test_every_format_is_exported_unchanged(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("kentron.cli.local._refuse_if_reader_crashes", lambda _: None)  # it forks
    frame, path = random_table(seed), tmp_path / "export"
    labels = kentron.kmeans(frame, **OPTIONS).labels.tolist()
    for name, write in (DIALECTS | TYPED).items():
        (job := LocalJob("kmeans", write(frame), OPTIONS, tmp_path)).wait()
        job.save("table.parquet", path)
        exported = pl.read_parquet(path)
        assert exported["cluster"].to_list() == labels, name
        if name in TYPED:
            cells = exported[:, :-2]  # a workbook's column has no type, so "10" may become 10
            assert (cells.cast(frame.schema) if name == "xlsx" else cells).equals(frame), name
            continue
        assert exported["note"].cast(pl.String).equals(frame["note"]), name
        job.save("table.csv", path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file, delimiter=write.delimiter))
        assert [row[:-2] for row in rows] == write.rows(frame), name
        assert [row[-2] for row in rows] == ["cluster", *map(str, labels)], name
