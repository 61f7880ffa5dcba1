"""Clusters as regions of high density, with the other rows as noise: HDBSCAN and DBSCAN."""
