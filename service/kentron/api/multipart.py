"""Parses a multipart form, streaming its one file to a spool as it arrives."""

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from kentron.api.json_body import MAX_OPTION_BYTES
from kentron.api.spool import Spool
from kentron.errors import MalformedRequestError, TooLargeError, quoted

_MAX_FIELDS = 1000  # far more than any task has options


class Form:
    def __init__(self, boundary: bytes, spool: Spool) -> None:
        self.fields: list[tuple[str, bytearray]] = []
        self.has_file = False
        self._spool = spool
        self._header, self._value, self._disposition = b"", b"", b""
        self._field: bytearray | None = None  # the current field's value; None within the file
        self._field_bytes = 0
        self._ended = False
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header_field,
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_headers_finished,
                    "on_part_data": self._on_part_data,
                    "on_end": lambda: setattr(self, "_ended", True),
                },
            )
        except FormParserError as error:
            raise MalformedRequestError(f"The multipart boundary is not valid: {error}.") from None

    def add(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise MalformedRequestError("The multipart body does not match its boundary.") from None

    def finish(self) -> None:
        if not self._ended:
            raise MalformedRequestError("The multipart body ends before its closing boundary.")

    def _on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _on_headers_finished(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        name, self._disposition = parameters.get(b"name", b"").decode(errors="replace"), b""
        if name in ("file", "data"):
            if self.has_file:
                raise MalformedRequestError(f"Send only one file: {quoted(name)} is a second one.")
            self.has_file, self._field = True, None
        elif len(self.fields) < _MAX_FIELDS:
            self._field = bytearray()
            self.fields.append((name, self._field))
        else:
            raise TooLargeError(
                f"The form has over {_MAX_FIELDS:,} fields. Put a long list in one field, as JSON."
            )

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._field is None:
            self._spool.add(memoryview(data)[start:end])
            return
        self._field += data[start:end]
        self._field_bytes += end - start
        if self._field_bytes > MAX_OPTION_BYTES:
            raise TooLargeError(
                f"The options take over {MAX_OPTION_BYTES >> 20} MiB. "
                "Send the data as `file`, with any weights as a column."
            )
