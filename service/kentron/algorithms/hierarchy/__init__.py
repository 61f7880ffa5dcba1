"""Agglomerative clustering: the linkages, and the trees that they make."""
