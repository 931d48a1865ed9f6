"""Experiments and reports on them."""
