"""Plots of a result, and the HTML report that shows them."""
