"""Engines run calls, either in local worker processes or on a Dask cluster."""
