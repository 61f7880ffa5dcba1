"""From a table's columns to the matrix that a method needs, and back to the user's units."""
