"""The built-in simulated teachers, one module for each environment."""
