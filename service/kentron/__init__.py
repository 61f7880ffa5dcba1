"""Kentron: clustering over HTTP."""
