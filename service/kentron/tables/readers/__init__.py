"""One reader for each file format. `formats.read_table` chooses among them."""
