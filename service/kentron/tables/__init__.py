"""Reading files into tables of typed columns, and writing tables back to files."""
