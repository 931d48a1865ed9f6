"""The learning algorithms, and the off-policy trainer that runs any of them. No I/O.

To add an algorithm, subclass `base.Agent` in a new module, as `dqn.py` does, and add a line to `registry.AGENTS`.
"""
