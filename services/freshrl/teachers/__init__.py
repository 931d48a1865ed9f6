"""Simulated labelers. They are clients of the labeling API, so their answers are counted as labels like a person's."""
