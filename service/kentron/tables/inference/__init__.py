"""Inferring what a file does not state: where its header is, and what each column holds."""
