"""What runs inside a Dask worker: calls, and the actors that hold their partitions."""
