"""From a file's bytes to a table of typed columns, and back."""
