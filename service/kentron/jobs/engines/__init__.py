"""Where calls run: in this machine's worker processes, or on a Dask cluster."""
