"""Splitting a large file into partitions that are read separately."""
