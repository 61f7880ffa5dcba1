"""NumPy in, NumPy out. Nothing here knows of HTTP, files or jobs."""
