"""The Python API: `freshrl.train`, `freshrl.open_run` and the `Run` that they return."""
