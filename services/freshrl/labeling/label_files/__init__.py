"""Export and import of labels, as CSV, JSON Lines, Parquet or a ZIP bundle that includes the clips."""
