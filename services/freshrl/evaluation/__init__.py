"""Scores policies on whole episodes: the evaluator, model selection, parameter search, `evaluate` and video."""
