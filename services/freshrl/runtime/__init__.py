"""Hosts the services: launcher, supervisor, shutdown, logging, health and TensorBoard."""

DEFAULT_PORT = 8750
DEFAULT_TEACHER_MINUTES = 5
"""The duration of a launch that has a teacher and no other limit."""
MAX_LEARNER_THREADS = 8
"""A batch is too small to parallelize over more threads."""
STDIN, STDOUT, STDERR = range(3)
