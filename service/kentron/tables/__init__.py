"""Bytes to a table, a table to typed columns, and those to the matrix that a method needs."""
