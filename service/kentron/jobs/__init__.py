"""Accepting, running and keeping jobs. Nothing here knows what a task computes."""
