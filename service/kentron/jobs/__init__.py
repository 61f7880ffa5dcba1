"""Accepts, runs and stores jobs, without knowing what a task computes."""
