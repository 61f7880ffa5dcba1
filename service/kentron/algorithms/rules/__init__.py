"""A small decision tree that reproduces the labels of a clustering."""
