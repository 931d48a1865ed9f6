"""Converts objects stored in an earlier format to the current one, in memory. Stored bytes are never rewritten."""
