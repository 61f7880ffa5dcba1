"""Detecting a file's format from its content. Most readers load on demand."""

import re
from typing import Literal

from numpy.lib import format as npy

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import UnsupportedFormatError
from kentron.tables.readers.arrays import array_table, read_npy
from kentron.tables.readers.documents import read_json
from kentron.tables.readers.unpacking import as_utf8, gunzip
from kentron.tables.table import ReaderOptions, Table

_JSON = re.compile(
    rb'\s*(?:\{\s*["}]|\[\s*(?:[\[\]{"]|[\d.eE+-]+\s*[,\]]|null|true|false|NaN|-?Infinity))'
)
_ARFF = re.compile(rb"(?:\s|%[^\r\n]*)*+@relation\s", re.IGNORECASE)
_MATRIX_MARKET = re.compile(rb"\s*%%?MatrixMarket\b", re.IGNORECASE)
_TEXT_GROWTH = 6  # bytes of memory allowed per byte of text, for its copies and its parsed values

Format = Literal["gzip", "npy", "zip", "Parquet", "Arrow", "Arrow stream", "text"]
_SIGNATURES: dict[bytes, Format] = {
    b"\x1f\x8b": "gzip",
    npy.MAGIC_PREFIX: "npy",
    b"PK\x03\x04": "zip",
    b"PAR1\x15": "Parquet",
    b"ARROW1\0": "Arrow",
    b"\xff\xff\xff\xff": "Arrow stream",
}
_SIGNATURE = re.compile(b"|".join(map(re.escape, _SIGNATURES)))
_UNSUPPORTED = {  # by a pattern for their first bytes
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or has a password",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "compressed, but not with gzip",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded",
    rb"\x89HDF|MATLAB \d\.\d MAT|CDF[\x01\x02]": "HDF5, NetCDF or a MATLAB file",
    rb"RD[XA]\d\n|X\n\0\0|\$FL[23]|<stata_dta>": "a data file of R, SPSS or Stata",
    rb"SQLite format 3\0": "an SQLite database",
    rb"%PDF-|\x89PNG|\xff\xd8\xff|GIF8[79]a|\{\\rtf": "a document or an image",
    rb"(?i:\s*<(?:!doctype|html|table|\?xml)\b)": "HTML or XML",
}


def detect_format(content: memoryview) -> Format:
    signature = _SIGNATURE.match(content)
    return _SIGNATURES[signature[0]] if signature else "text"


def text_format(utf8: bytes) -> Literal["JSON", "ARFF", "Matrix Market", "delimited"]:
    if _JSON.match(utf8):
        return "JSON"
    if _MATRIX_MARKET.match(utf8):
        return "Matrix Market"
    return "ARFF" if _ARFF.match(utf8) else "delimited"


def read_table(content: memoryview, options: ReaderOptions, max_bytes: int) -> Table:
    """Read a file in any supported format. `max_bytes` limits its size once decompressed."""
    if detect_format(content) == "gzip":
        content = gunzip(content, max_bytes)
    match detect_format(content):
        case "npy":
            return array_table(read_npy(content), options)
        case "zip":
            from kentron.tables.readers.archives import read_archive

            return read_archive(bytes(content), options, max_bytes)
        case "Parquet" | "Arrow" | "Arrow stream" as format:
            from kentron.tables.readers.frames import read_columnar

            return read_columnar(bytes(content), format, options, max_bytes)
    return _read_text(content, options)


def _read_text(content: memoryview, options: ReaderOptions) -> Table:
    require_memory(_TEXT_GROWTH * len(content), "Reading this much text", "Send Parquet or .npy.")
    if _JSON.match(content) and not options.encoding:
        return read_json(content, options)  # JSON is UTF-8 by definition
    for signature, description in _UNSUPPORTED.items():
        if re.match(signature, content):
            advice = "Save the table as CSV, .xlsx or Parquet."
            raise UnsupportedFormatError(f"The file is {description}. {advice}")
    text = as_utf8(bytes(content), options.encoding)
    match text_format(text):
        case "JSON":
            return read_json(text, options)
        case "ARFF":
            from kentron.tables.readers.arff import read_arff

            return read_arff(text, options)
        case "Matrix Market":
            from kentron.tables.readers.sparse import read_matrix_market

            return array_table(read_matrix_market(text), options)
    from kentron.tables.readers.delimited import read_delimited

    return read_delimited(text, options, is_plain_utf8=len(text) == len(content))
