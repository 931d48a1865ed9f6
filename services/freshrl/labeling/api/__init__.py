"""The HTTP API and the web pages of the labeling service."""
