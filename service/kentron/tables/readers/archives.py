"""Reading zip archives: an .xlsx workbook or an .npz file is one."""

import io
import zipfile
import zlib

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, listed
from kentron.tables.readers.arrays import array_table, read_npy
from kentron.tables.readers.unpacking import check_unpacked_size
from kentron.tables.table import ReaderOptions, Table

_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}  # of Office Open XML and OpenDocument
# RuntimeError means a password, and its subclass NotImplementedError an unknown compression.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_archive(content: bytes, options: ReaderOptions, max_bytes: int) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names, size = archive.namelist(), sum(each.file_size for each in archive.infolist())
            check_unpacked_size(size, max_bytes)
            require_memory(size, "Unpacking this file", "Send less of it.")
            if not _WORKBOOK_MEMBERS.isdisjoint(names):
                from kentron.tables.readers.workbooks import read_workbook

                return read_workbook(content, options)
            if not names or not all(name.endswith(".npy") for name in names):
                raise DataError(f"The file is a zip archive of {listed(names)}. Unpack it first.")
            if "format.npy" in names and "shape.npy" in names:
                from kentron.tables.readers.sparse import read_sparse_npz

                return array_table(read_sparse_npz(content), options)
            if len(names) > 1:
                arrays = listed(name.removesuffix(".npy") for name in names)
                raise DataError(f"The .npz file holds the arrays {arrays}. Send one, as .npy.")
            return array_table(read_npy(memoryview(archive.read(names[0]))), options)
    except _ZIP_ERRORS:
        problem = "The file is a zip archive, such as a workbook or .npz, but it is damaged"
        raise DataError(f"{problem}, cut short or encrypted.") from None
