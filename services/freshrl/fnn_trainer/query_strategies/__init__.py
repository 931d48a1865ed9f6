"""Strategies that select the steps that labelers are asked about.

To add one, subclass `base.QueryStrategy` in a new module, and add a line to `registry.QUERY_STRATEGIES`.
"""
