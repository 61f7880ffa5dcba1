"""k-means: seeding, Lloyd, local search, the exact one-column case and the sweep over k."""
