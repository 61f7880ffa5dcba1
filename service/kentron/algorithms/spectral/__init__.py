"""Spectral clustering: the graph, its eigenvectors, and the clusters in them."""
