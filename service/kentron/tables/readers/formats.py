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
_ARFF = re.compile(rb"(?:\s|%.*)*+@relation\s", re.IGNORECASE)
_TEXT_GROWTH = 6  # bytes of memory allowed per byte of text, for its copies and its parsed values

Format = Literal["gzip", "npy", "zip", "Parquet", "Arrow", "Arrow stream", "Matrix Market", "text"]
_SIGNATURES: dict[bytes, Format] = {
    b"\x1f\x8b": "gzip",
    npy.MAGIC_PREFIX: "npy",
    b"PK\x03\x04": "zip",
    b"PAR1\x15": "Parquet",
    b"ARROW1\0": "Arrow",
    b"\xff\xff\xff\xff": "Arrow stream",
    b"%%MatrixMarket": "Matrix Market",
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


def looks_like_json(content: bytes | memoryview) -> bool:
    return bool(_JSON.match(content))


def looks_like_arff(content: bytes) -> bool:
    return bool(_ARFF.match(content))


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
        case "Matrix Market":
            from kentron.tables.readers.sparse import read_matrix_market

            return array_table(read_matrix_market(bytes(content)), options)
        case "Parquet" | "Arrow" | "Arrow stream" as format:
            from kentron.tables.readers.frames import read_columnar

            return read_columnar(bytes(content), format, options, max_bytes)
    return _read_text(content, options)


def _read_text(content: memoryview, options: ReaderOptions) -> Table:
    require_memory(_TEXT_GROWTH * len(content), "Reading this much text", "Send Parquet or .npy.")
    if looks_like_json(content) and not options.encoding:
        return read_json(content, options)  # JSON is UTF-8 by definition
    for signature, description in _UNSUPPORTED.items():
        if re.match(signature, content):
            advice = "Save the table as CSV, .xlsx or Parquet."
            raise UnsupportedFormatError(f"The file is {description}. {advice}")
    text = as_utf8(bytes(content), options.encoding)
    if looks_like_json(text):
        return read_json(text, options)
    if looks_like_arff(text):
        from kentron.tables.readers.arff import read_arff

        return read_arff(text, options)
    from kentron.tables.readers.delimited import read_delimited

    return read_delimited(text, options, is_plain_utf8=len(text) == len(content))
