"""Faster equivalents of plain modules, applied from outside. Networks neither import nor know about them.

`benchmarks/accelerations.py` measures what each one gains.
"""
