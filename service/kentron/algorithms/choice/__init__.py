"""Choosing k: the sweep, its scores, and the rules that pick from them."""
