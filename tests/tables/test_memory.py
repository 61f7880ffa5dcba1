"""Inputs whose size says little about the memory that a careless reader would need."""

import io
import re
import tracemalloc
import zipfile

import polars as pl
import pytest
import xlsxwriter

from kentron.tables.readers import delimited
from tests.tables.test_reading import bytes_from, cells, read

ROWS = [[row + 0.5, row % 7] for row in range(50)]


def workbook_with(cell, value, has_dimension=True):
    def write(file):
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([["heat", "dust"], *ROWS]):
                sheet.write_row(number, 0, row)
            sheet.write(cell, value, book.add_format({"bold": True}))

    def without_dimension(file):
        with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
            for name in source.namelist():
                target.writestr(name, re.sub(rb"<dimension[^>]*>", b"", source.read(name)))

    content = bytes_from(write)
    return content if has_dimension else bytes_from(without_dimension)


def codes(table):
    return {notice.code for notice in table.notices}


@pytest.mark.parametrize("has_dimension", [True, False])
@pytest.mark.parametrize("cell", ["CW100001", "XFD1048576", "A1048576"])
def test_a_stray_cell_far_from_the_table_is_a_footnote(cell, has_dimension):
    table = read(workbook_with(cell, "checked", has_dimension))
    assert [column.name for column in table.columns] == ["heat", "dust"]
    assert cells(table) == ROWS
    assert {"stray_cells", "footnotes"} <= codes(table)


def test_a_far_cell_that_is_only_formatted_changes_nothing():
    table = read(workbook_with("XFD1048576", None))
    assert (cells(table), codes(table)) == (ROWS, set())


def test_a_padded_marker_is_found_among_long_texts():
    texts = [f"{row}{'a' * 200}" for row in range(600)]
    content = bytes_from(pl.DataFrame({"note": [*texts, "n/a".center(300)]}).write_parquet)
    assert read(content).columns[0].cells.to_list() == [*texts, None]


def test_a_stray_quote_does_not_turn_every_cell_into_a_python_string(monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CELLS", 500)
    text = b'length,part\n1,5" pipe\n' + b"2000,valve\n" * 30_000
    read(text[:44])  # loads the modules
    tracemalloc.start()
    try:
        table = read(text)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert table.height == 30_001
    assert peak < 100 * table.height  # a list of two strings takes over 150 bytes
